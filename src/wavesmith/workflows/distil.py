"""`train --unlabelled`: a teacher's run inside a student's, and the teacher's answers between them."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from wavesmith.apps.distillation.answers import ask, in_pieces, read_answers, write_answers
from wavesmith.apps.distillation.unlabelled import load_unlabelled
from wavesmith.console import note, silenced
from wavesmith.data.corpus import Corpus, scan_corpus
from wavesmith.data.prepared import is_prepared, read_index
from wavesmith.data.recording import ReadOptions
from wavesmith.data.sources import list_recordings, parts_in
from wavesmith.digests import digest
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import Budget
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json, write_json
from wavesmith.inference.inputs import clips_of
from wavesmith.metrics.counts import for_callers
from wavesmith.models.size import megabytes_in
from wavesmith.models.store import SavedModel, read_model
from wavesmith.reports.history import read_history
from wavesmith.settings import as_table, check, flatten, in_british, nest
from wavesmith.tasks.common.lessons import Answer, Lessons
from wavesmith.tasks.common.sizing import cores_of
from wavesmith.tasks.common.training_spec import Job, RunData
from wavesmith.tasks.registry import find_task
from wavesmith.workflows import runs
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.report import refresh_report
from wavesmith.workflows.request import ResolvedRequest, TrainRequest, resolve, stored_basis

_USUAL_MINUTES = 6
_TRAINING_SHARE = 0.2
_LABELLING_SHARE = 0.3
"""These are the teacher's shares of the budget. The student gets whatever it leaves."""
_AUDIO_SECONDS = {"minutes": 1800, "steps": 64, "epochs": 36_000}
"""The unlabelled audio that a student can use, for each unit of its budget."""
_MEGABYTE_SECONDS = 1650
"""A core runs a released encoder of 33 MB over about 50 s of audio a second, and a larger one in proportion."""
_SMALLEST_TEACHER_LIMIT = 40
_TIMED_SECONDS = 60
_OF_THE_TEACHER = ("transfer.", "selection.", "probe.")
_OF_BOTH = (
    *("data.", "background.", "refusal.", "scoring.", "report.", "checkpoints.", "training."),
    *("output.multi_label", "features.sample_rate", "loss.balance"),
)


def resolve_both(request: TrainRequest) -> ResolvedRequest:
    """--preset and --init describe the teacher. The student is `fast`, and listens at the teacher's rate."""
    training = find_task(request.task).training()
    if training.answer is None:
        raise WavesmithError(f"--unlabelled serves classifiers and detectors, and not the task {request.task}.")
    for flag, is_given in {
        "folds": request.folds,
        "stream": request.stream,
        "processes": request.processes > 1,
    }.items():
        if is_given:
            raise WavesmithError(f"--unlabelled cannot be used with --{flag}. Leave one of them out.")
    files = [flatten(in_british(training.read_config(path))) for path in request.configs]
    flags = [flatten(in_british(nest(layer))) for layer in request.overrides]
    given = {key: value for layer in (*files, *flags) for key, value in layer.items()}
    budget = _budget([*files, *flags], request)
    ((unit, amount),) = budget.items()

    own = _only(given, _OF_THE_TEACHER)
    preset = request.preset or ("auto" if unit == "minutes" and not request.inits else None)
    share = {"minutes": _TRAINING_SHARE * amount, "steps": math.ceil(_TRAINING_SHARE * amount), "epochs": amount}[unit]
    overrides = (_only(given, _OF_BOTH) | own | {f"budget.{unit}": share},)
    asked = replace(request, out=RunFolder(request.out).teacher, preset=preset, configs=(), overrides=overrides)
    teacher = resolve(replace(asked, is_teacher=True, restart=False), stored_basis(asked))

    settings: Any = teacher.settings
    layers = [{key: value for key, value in layer.items() if key not in own} for layer in flags]
    # A few labelled clips would choose among a student's checkpoints at random, so only the last is validated.
    usual = {"validation.count": 1} | ({} if given.get("output.multi_label") else dict(training.student_settings))
    layers.append({key: value for key, value in usual.items() if key not in given})
    layers.append({"features.sample_rate": settings.features.rate, f"budget.{unit}": amount})
    asked = replace(request, preset="fast", inits={}, overrides=tuple(layers))
    return replace(resolve(asked, stored_basis(asked)), teacher=teacher)


def distil(student: ResolvedRequest, job: Job[Any], run: Callable[[ResolvedRequest], object]) -> Metrics:
    """`run` trains the teacher."""
    folder = RunFolder(job.run)
    answer = find_task(job.task).training().answer
    asked = student.teacher
    assert answer and asked and student.request.unlabelled
    with runs.claimed(job, student.request.restart) as job:
        is_begun = folder.has_work
        if not is_begun:  # The folder is known as a run by this record.
            runs.record(job, student.basis, RunData({}, {}, {}), find_task(job.task).training().monitor)
        notes = read_json(folder.teaching) if is_begun and folder.teaching.is_file() else {}
        if is_begun and not notes:
            raise WavesmithError(
                f"{job.run}: was started without --unlabelled. Choose another --out, or add --restart."
            )
        budget = job.settings.budget
        ((unit, amount),) = as_table(budget).items()
        wanted = notes.get("wanted_seconds", _AUDIO_SECONDS[unit] * amount)
        corpus = in_pieces(load_unlabelled(student.request.unlabelled, _options(job), wanted))
        if not is_begun:
            notes = {"wanted_seconds": wanted, "teacher_seconds": _teach(job, corpus, answer, asked, run)}
            write_json(folder.teaching, notes)

        teacher = read_model(folder.teacher)
        answers = read_answers(folder.answers)[: len(corpus)]
        heard = corpus.select(range(len(answers)))
        inputs = {"unlabelled data": heard.fingerprint, "teacher (--preset, --init)": _choices(asked.request)}
        lessons = Lessons(teacher, heard, answers, _test_part(job), inputs, _left_of(budget, notes["teacher_seconds"]))
        note("The student")
        result = runs.train_claimed(replace(job, lessons=lessons), student.basis)
        models = {"teacher": teacher, "student": read_model(job.run)}
        compared = {name: _facts(model, answer, heard, job) for name, model in models.items()}
        write_json(folder.teaching, notes | compared)
        refresh_report(job.run)
    return result | {name: facts | {"figures": for_callers(facts["figures"])} for name, facts in compared.items()}


def _teach(
    job: Job[Any], corpus: Corpus, answer: Answer, asked: ResolvedRequest, run: Callable[[ResolvedRequest], object]
) -> float:
    """Returns the seconds of the budget that it took."""
    folder = RunFolder(job.run)
    seconds = _LABELLING_SHARE * 60 * (job.settings.budget.minutes or math.inf)
    affordable = _MEGABYTE_SECONDS * cores_of(job.settings, job.world) * seconds / corpus.seconds
    note("The teacher")
    run(replace(asked, request=replace(asked.request, max_megabytes=max(affordable, _SMALLEST_TEACHER_LIMIT))))
    teacher = read_model(folder.teacher)
    runtime = open_runtime(teacher, job.world.device.type)
    started = time.monotonic()
    write_answers(folder.answers, ask(answer, teacher, runtime, corpus, seconds))
    return time.monotonic() - started + float(read_history(folder.teacher).last["seconds"])


def _facts(model: SavedModel, answer: Answer, corpus: Corpus, job: Job[Any]) -> dict[str, Any]:
    sample = corpus.select(range(int((corpus.lengths.cumsum() < _TIMED_SECONDS * corpus.rate).sum()) or 1))
    runtime = open_runtime(model, job.world.device.type)
    times = []
    for _ in range(2):  # The first pass also pays for setting up.
        started = time.perf_counter()
        list(answer(model, runtime, clips_of(sample, range(len(sample)))))
        times.append(time.perf_counter() - started)
    speed = sample.seconds / min(times)
    return {"figures": model.card.figures, "megabytes": megabytes_in(model.folder), "times_real_time": speed}


def _budget(layers: list[dict[str, Any]], request: TrainRequest) -> dict[str, float]:
    """The last one that is given, or else that of the run which is being resumed."""
    for layer in reversed(layers):
        if given := _only(layer, ("budget.",)):
            return as_table(check(Budget, nest(given)["budget"], "train"))
    folder = RunFolder(request.out)
    if folder.is_run and not request.restart:
        return dict(folder.read_identity()["settings"]["budget"])
    note(f"No budget given: training for {_USUAL_MINUTES} minutes. --minutes sets another.")
    return {"minutes": _USUAL_MINUTES}


def _left_of(budget: Budget, teacher_seconds: float) -> Budget:
    """Steps and epochs are the student's own, since the teacher's take no comparable time."""
    if not budget.minutes:
        return budget
    least = (1 - _TRAINING_SHARE - _LABELLING_SHARE) * budget.minutes
    return Budget(minutes=round(max(budget.minutes - teacher_seconds / 60, least), 3))


def _options(job: Job[Any]) -> ReadOptions:
    """Whatever labels the recordings have are not used, but their groups are."""
    column = job.settings.data.group_column
    options = job.settings.data.read_options("train")
    changes: dict[str, Any] = {"label_column": None, "label_columns": (), "optional_columns": (column,)}
    return replace(options, labels="as_written", keep_cells=False, sample_rate=job.settings.features.rate, **changes)


def _test_part(job: Job[Any]) -> Corpus | None:
    options = replace(_options(job), part="test")
    with silenced(True):
        if is_prepared(job.data):
            listing, _ = read_index(job.data, options.sample_rate)
        else:
            listing = list_recordings(job.data, options)
        return scan_corpus(job.data, options) if parts_in(listing) > {"test"} else None


def _choices(teacher: TrainRequest) -> str:
    """A digest of what the user said of the teacher alone."""
    inits = [read_model(folder).fingerprint for folder in teacher.inits.values()]
    return digest(ascii((teacher.preset, sorted(_only(teacher.overrides[0], _OF_THE_TEACHER).items()), inits)).encode())


def _only(flat: Mapping[str, Any], prefixes: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in flat.items() if key.startswith(prefixes)}
