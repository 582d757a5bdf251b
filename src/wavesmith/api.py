"""The Python interface. It mirrors the commands. Each function imports its work when it is called."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from wavesmith import plugins
from wavesmith.apps.exchange.options import ConvertOptions
from wavesmith.apps.recurring.options import Changes, VoicesOptions
from wavesmith.apps.search.options import SearchOptions
from wavesmith.apps.summary.options import SummariseOptions
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.host import host_state_kept
from wavesmith.inference.options import HOW_TO_RESUME, BasecallOptions, EnrolOptions, RateOptions
from wavesmith.operations.declared import (
    BASECALL,
    CLASSIFY,
    DETECT,
    DIARIZE,
    EMBED,
    FEATURES,
    IDENTIFY,
    INDEX,
    PREDICT,
    BasecallCommand,
    ClassifyCommand,
    DetectCommand,
    DiarizeCommand,
    EmbedCommand,
    FeaturesCommand,
    IdentifyCommand,
    IndexCommand,
    Operation,
    PredictCommand,
)
from wavesmith.options import check_options, only
from wavesmith.tasks.registry import BUILT_IN
from wavesmith.workflows.training_options import TrainingOptions

if TYPE_CHECKING:
    from torch import Tensor, nn

    from wavesmith.apps.diarization.model import SpeakerModel
    from wavesmith.apps.diarization.results import Diarization
    from wavesmith.apps.gallery.enrolment import Enrolment
    from wavesmith.apps.gallery.people import Gallery
    from wavesmith.apps.recurring.results import RecurringVoices
    from wavesmith.audio.clips import Audio
    from wavesmith.data.in_memory import Data
    from wavesmith.data.summary import CorpusSummary
    from wavesmith.inference.audio_work import Results
    from wavesmith.tasks.anomaly.model import AnomalyModel
    from wavesmith.tasks.basecaller.calling.operation import BasecallCounts
    from wavesmith.tasks.basecaller.model import BasecallerModel
    from wavesmith.tasks.classifier.model import ClassifierModel
    from wavesmith.tasks.detector.model import DetectorModel
    from wavesmith.tasks.pretrain.model import PretrainedModel
    from wavesmith.tasks.regressor.model import RegressorModel
    from wavesmith.workflows.calibrate import CalibrationResult
    from wavesmith.workflows.convert import Converted
    from wavesmith.workflows.export import ExportResult
    from wavesmith.workflows.import_model import ImportResult
    from wavesmith.workflows.operate import Summary
    from wavesmith.workflows.released import ModelList
    from wavesmith.workflows.search import Hits
    from wavesmith.workflows.summarise import Counts
    from wavesmith.workflows.tune import StudyResult

AnyPath = str | Path


@host_state_kept()
def train(
    task: str,
    data: "Data",
    *,
    out: AnyPath,
    settings: Mapping[str, Any] | None = None,
    restart: bool = False,
    folds: int | None = None,
    unlabelled: "Data | None" = None,
    max_megabytes: float | None = None,
    audio: bool = True,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Train into the folder `out`, or resume the run there. Returns the best model's validation metrics.

    They have the names that the task's `evaluate` uses, and come with `task`, `steps` and `best_step`. With an `init`,
    `start` has those from before the first step. With `folds`, a clip model is also cross-validated: those are then
    the metrics returned, and `validation` has the others.

    The options are the command's flags. `settings` takes the keys of `--set`, and `audio=False` is `--no-audio`.
    With a classifier's `preset="auto"`, `init` may be several models, each of which is a candidate.
    With `unlabelled`, the run's model is a small student, and the result also has `teacher` and `student`.

    >>> wavesmith.train("speaker", "voices", out="run", minutes=5, settings={"augment.noise": 0.5})
    """
    from wavesmith.workflows import train as workflow
    from wavesmith.workflows.request import TrainRequest

    request = TrainRequest.of(task, data, out, settings, audio, options)
    request = replace(request, unlabelled=None if unlabelled is None else _data(unlabelled))
    return workflow.train(replace(request, restart=restart, folds=folds, max_megabytes=max_megabytes))


@host_state_kept()
def tune(
    task: str,
    data: "Data",
    *,
    out: AnyPath,
    trials: int,
    space: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    audio: bool = True,
    **options: Unpack[TrainingOptions],
) -> "StudyResult":
    """Search settings until the study in `out` has this many trials. The budget is each trial's.

    `space` adds to the task's own ranges: "LOW:HIGH", "LOW:HIGH:log", a list of choices, or None to drop one.

    >>> wavesmith.tune("classifier", "clips", out="study", trials=12, minutes=0.5, space={"encoder.blocks": [2, 4]})
    """
    from wavesmith.workflows import tune as workflow
    from wavesmith.workflows.request import TrainRequest

    return workflow.tune(TrainRequest.of(task, data, out, settings, audio, options), trials, space or {})


@overload
def load(model: AnyPath, *, task: Literal["speaker"], device: str = "auto") -> "SpeakerModel": ...
@overload
def load(model: AnyPath, *, task: Literal["classifier"], device: str = "auto") -> "ClassifierModel": ...
@overload
def load(model: AnyPath, *, task: Literal["anomaly"], device: str = "auto") -> "AnomalyModel": ...
@overload
def load(model: AnyPath, *, task: Literal["regressor"], device: str = "auto") -> "RegressorModel": ...
@overload
def load(model: AnyPath, *, task: Literal["detector"], device: str = "auto") -> "DetectorModel": ...
@overload
def load(model: AnyPath, *, task: Literal["pretrain"], device: str = "auto") -> "PretrainedModel": ...
@overload
def load(model: AnyPath, *, task: Literal["basecaller"], device: str = "auto") -> "BasecallerModel": ...
@overload
def load(model: AnyPath, *, task: Literal["gallery"], device: str = "auto") -> "Gallery": ...
@overload
def load(model: AnyPath, *, task: str | None = None, device: str = "auto") -> Any: ...
@host_state_kept()
def load(model: AnyPath, *, task: str | None = None, device: str = "auto") -> Any:
    """Open a run's best model, a model or exported folder, a released model, or a gallery. Methods depend on the task.

    Naming the `task` refuses a model of another, and tells a type checker what is returned.

    >>> wavesmith.load("run").verify("a.m4a", "b.wav").same
    """
    from wavesmith.workflows import load as workflow

    if task == "gallery" or (task is None and workflow.is_gallery(model)):
        from wavesmith.workflows.galleries import open_gallery

        return open_gallery(model, device)
    return workflow.load(model, task, device)


@host_state_kept()
def evaluate(
    model: AnyPath, data: "Data", *, device: str = "auto", rate: float | None = None, **options: Any
) -> dict[str, Any]:
    """`load(model).evaluate(data, **options)`. If the model is a run's, the metrics also go into its report.

    The options and the result are those of that model's `evaluate`. `rate` is that of sensor files which state none.
    A speaker model on a folder with RTTM files gives `evaluate_diarization` instead.

    >>> result = wavesmith.evaluate("run", "test-clips")
    >>> result["accuracy"], result["accuracy_interval"]
    """
    from wavesmith.workflows import evaluate as workflow

    with _sensors_at(rate):
        return workflow.evaluate(model, _data(data), device, options)


@host_state_kept()
def calibrate(
    model: AnyPath,
    data: "Data",
    *,
    out: AnyPath,
    keep_backend: bool = False,
    label_column: str | None = None,
    group_column: str | None = None,
    device: str = "auto",
) -> "CalibrationResult":
    """Fit a speaker model's back end and probabilities to `data`. Returns figures of held-out speakers.

    >>> wavesmith.calibrate("campplus", "voices", out="calibrated")
    """
    from wavesmith.workflows import calibrate as workflow

    return workflow.calibrate(model, _data(data), out, keep_backend, label_column, group_column, device)


@host_state_kept()
def enrol(
    model: AnyPath, data: "Data", *, out: AnyPath, device: str = "auto", **options: Unpack[EnrolOptions]
) -> "Enrolment":
    """Add the people in `data` to the gallery `out`, which is made if it is new. With `name`, all clips are theirs.

    >>> wavesmith.enrol("campplus", "people", out="gallery")
    """
    from wavesmith.workflows import galleries

    with _resumable():
        return galleries.enrol(model, data, out, device, options)


enroll = enrol


def embed(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[EmbedCommand]) -> "Summary":
    """Write a voice embedding for each recording to the .npz file `out`.

    >>> wavesmith.embed("campplus", "calls", out="voices.npz")
    """
    return operate(EMBED, model, inputs, out, options)


def classify(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[ClassifyCommand]) -> "Summary":
    """Write a label for each recording, or for each window, to the CSV file `out`.

    >>> wavesmith.classify("run", "archive", out="labels.csv", window=1.0)
    """
    return operate(CLASSIFY, model, inputs, out, options)


def predict(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[PredictCommand]) -> "Summary":
    """Write a row for each recording to the CSV file `out`: a regressor's value, an anomaly score, or a label.

    >>> wavesmith.train("regressor", "speeds.csv", label_column="rpm", out="run")
    >>> wavesmith.predict("run", "new-clips", out="predicted.csv")["rows"]
    """
    return operate(PREDICT, model, inputs, out, options)


def detect(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[DetectCommand]) -> "Summary":
    """Write the events in each recording to `out`: a CSV file, or a folder of label files.

    >>> wavesmith.detect("run", "archive", out="events.csv")["rows"]
    """
    return operate(DETECT, model, inputs, out, options)


def features(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[FeaturesCommand]) -> "Summary":
    """Write an encoder's frames for each recording to the .npz file `out`.

    >>> wavesmith.features("whisper-tiny", "clips", out="frames.npz")
    """
    return operate(FEATURES, model, inputs, out, options)


def identify(gallery: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[IdentifyCommand]) -> "Results[Any]":
    """Write a gallery's `identify_all`, or its `segments_all`, to the CSV file `out`. Returns those results too.

    >>> wavesmith.identify("gallery", "calls", out="names.csv", false_accept=0.01)
    """
    return _collected(IDENTIFY, gallery, inputs, out, options)


def diarize(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[DiarizeCommand]) -> "Results[Diarization]":
    """Write who speaks when to `out`, a table, RTTM, page, label file or subtitles. Returns those results too.

    >>> wavesmith.diarize("campplus", "meetings", out="turns.rttm", segmentation="segmentation-3.0")
    >>> wavesmith.diarize("campplus", "talk.wav", out="named.srt", transcript="whisper.json")
    """
    return _collected(DIARIZE, model, inputs, out, options)


@host_state_kept()
def basecall(model: AnyPath, *reads: AnyPath, out: AnyPath, **options: Unpack[BasecallCommand]) -> "BasecallCounts":
    """Write the bases of nanopore reads to `out`, as a basecaller's `basecall` does. Returns counts.

    >>> wavesmith.basecall("caller", "pod5", out="calls.bam", reference="genome.fasta")["written"]
    """
    from wavesmith.workflows.operate import open_for

    check_options(BASECALL.options, options)
    loaded: BasecallerModel = open_for(BASECALL, model, only(BASECALL.options, options))
    return loaded.basecall(*reads, out=out, **only(BasecallOptions, options))


def index(model: AnyPath, *inputs: "Data", out: AnyPath, **options: Unpack[IndexCommand]) -> "Summary":
    """Embed recordings into the index `out`, which is made if it is new. `model` may be the built-in "spectrum".

    >>> wavesmith.index("spectrum", "archive", out="index")
    """
    return operate(INDEX, model, inputs, out, options)


@host_state_kept()
def search(
    index: AnyPath,
    *examples: "Data",
    out: AnyPath | None = None,
    not_: "Data | None" = None,
    rate: float | None = None,
    **options: Unpack[SearchOptions],
) -> "Hits":
    """The stretches of an indexed archive that are most like the examples, and unlike `not_`. `out` is a CSV file.

    Each example is a clip, a folder, or a manifest or DataFrame, which may have times and a column `verdict`.

    >>> pandas.DataFrame(wavesmith.search("index", "call.wav", not_=["wind.wav", "car.wav"], top=30))
    """
    from wavesmith.workflows import search as workflow

    unwanted = [] if not_ is None else [not_]
    if isinstance(not_, list | tuple) and all(isinstance(source, AnyPath) for source in not_):
        unwanted = list(not_)
    with _sensors_at(rate):
        return workflow.search(index, examples, unwanted, _path(out), options)


def review(
    table: AnyPath,
    *,
    index: AnyPath | None = None,
    gallery: AnyPath | None = None,
    model: AnyPath | None = None,
    rate: float | None = None,
    port: int = 8001,
    browser: bool = True,
) -> None:
    """Serve a local page on which the table's rows are heard and corrected, until it is interrupted.

    The decisions on `hits.csv` are saved in `hits.reviewed.csv`. With `index` the page can search again, and with
    `gallery` it can enrol speakers. `model` is the speaker model for a new gallery.

    >>> wavesmith.review("hits.csv", index="index")
    >>> pandas.read_csv("hits.reviewed.csv").verdict.value_counts()
    """
    from wavesmith.workflows import review as workflow

    named = None if model is None else str(model)
    workflow.review(Path(table), _path(index), _path(gallery), named, rate, port, browser)


@host_state_kept()
def voices(
    index: AnyPath,
    *,
    out: AnyPath | None = None,
    name: Mapping[str, str] | None = None,
    merge: Mapping[str, str] | None = None,
    split: Mapping[str, Sequence[AnyPath]] | None = None,
    remove: str | Sequence[str] | None = None,
    **options: Unpack[VoicesOptions],
) -> "RecurringVoices":
    """Each person of an index that a speaker model made, and their turns. The index keeps the changes that you give.

    People are given by label or by name. `split` has the recordings in which it is someone else.

    >>> found = wavesmith.voices("index", merge={"speaker9": "speaker2"}, name={"speaker2": "Ada"})
    >>> pandas.DataFrame(found.people), pandas.DataFrame(found.turns)
    """
    from wavesmith.workflows import recurring

    return recurring.voices(Path(index), _path(out), Changes.of(split, merge, name, remove), options)


def operate(
    operation: Operation,
    model: AnyPath,
    inputs: Sequence["Data"],
    out: AnyPath,
    options: Mapping[str, Any],
    visit: Callable[[str, Any], None] | None = None,
) -> "Summary":
    """`visit` is given each recording's id and result, once the output is written."""
    with _resumable(), host_state_kept(), _sensors_at(options.get("rate")):
        from wavesmith.workflows import operate as workflow

        return workflow.operate(operation, model, inputs, out, options, visit)


def _sensors_at(rate: float | None) -> AbstractContextManager[None]:
    from wavesmith.audio.sensor_rates import rate_stated

    check_options(RateOptions, {"rate": rate})
    return rate_stated(rate)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(HOW_TO_RESUME)
        raise


@host_state_kept()
def summarise(table: AnyPath, *, out: AnyPath | None = None, **options: Unpack[SummariseOptions]) -> "Counts":
    """Count a table's events by place, time and label, beside the hours that were recorded.

    `out` is a .csv file, or an .html page with plots. A review of the table adds corrected counts.

    >>> counts = wavesmith.summarise("events.csv", by=["site", "hour"], time_zone="Europe/Madrid")
    >>> pandas.DataFrame(counts).pivot_table("events_per_hour", "site", "hour")
    """
    from wavesmith.workflows import summarise as workflow

    return workflow.summarise(Path(table), _path(out), options)


summarize = summarise


@host_state_kept()
def convert(source: AnyPath, *, out: AnyPath, **options: Unpack[ConvertOptions]) -> "Converted":
    """Write a table of events or turns as ELAN, Praat, Audacity or Raven files, or read such files into a table.

    >>> wavesmith.convert("turns.csv", out="for-elan", format="elan")
    >>> wavesmith.convert("for-elan", out="corrected.csv")["rows"]
    """
    from wavesmith.workflows import convert as workflow

    return workflow.convert(Path(source), Path(out), options)


def _collected(
    operation: Operation, model: AnyPath, inputs: Sequence["Data"], out: AnyPath, options: Mapping[str, Any]
) -> "Results[Any]":
    results: dict[str, Any] = {}
    summary = operate(operation, model, inputs, out, options, results.__setitem__)
    from wavesmith.workflows.operate import as_results

    return as_results(results, summary)


@host_state_kept()
def label(
    calls: AnyPath,
    *reads: AnyPath,
    out: AnyPath,
    reference: AnyPath | None = None,
    chunk: int = 3600,
    min_identity: float = 0.75,
    aligned_only: bool | None = None,
    scale_for: AnyPath | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Make a basecaller's training folder `out` from reads and their `calls`: a BAM or SAM file with move tables, or
    a model to make them.

    Labels are reference bases, from the file's alignments or from `reference`. Only where there is neither are they
    the calls; `aligned_only` overrides that. `scale_for` is a model that is to be fine-tuned, whose scaling the chunks
    take. Returns the counts of chunks kept, of each source of labels, and of those that each filter dropped.

    >>> wavesmith.label("calls.bam", "pod5", out="chunks", reference="genome.fasta")
    """
    from wavesmith.tasks.basecaller.labelling import command

    return command.label(
        Path(calls),
        reads,
        lambda: load(calls, task="basecaller", device=device),
        out=out,
        reference=_path(reference),
        chunk=chunk,
        min_identity=min_identity,
        aligned_only=aligned_only,
        scale_for=scale_for,
        device=device,
    )


@host_state_kept()
def report(
    run: AnyPath, *others: AnyPath, out: AnyPath | None = None, audio: bool = True, overwrite: bool = False
) -> Path:
    """Write a run's page, or one that compares several runs, and return its path.

    `overwrite` replaces a file that Wavesmith did not write, or that has been changed since.

    >>> wavesmith.report("first", "second", out="comparison.html", audio=False)
    """
    from wavesmith.workflows.report import write_report

    return write_report(_paths([run, *others]), _path(out), audio, overwrite)


def released_models() -> "ModelList":
    """The released models that have a name, each with its licence and size. Nothing is fetched.

    >>> [model["name"] for model in wavesmith.released_models()["models"] if model["task"] == "speaker"]
    """
    from wavesmith.workflows.released import list_models

    return list_models()


@host_state_kept()
def import_model(path: AnyPath, *, out: AnyPath, config: AnyPath | None = None) -> "ImportResult":
    """Turn another tool's checkpoint into the model folder `out`. `config` is that tool's settings file.

    >>> wavesmith.import_model("encoder.pt", out="ge2e")
    """
    from wavesmith.workflows import import_model as workflow

    return workflow.import_model(Path(path), Path(out), _path(config))


@host_state_kept()
def export_model(
    model: AnyPath,
    *,
    out: AnyPath,
    int8: bool = False,
    data: "Data | None" = None,
    format: str = "onnx",
    chemistry: str | None = None,
    sample_rate: int | None = None,
    rate: float | None = None,
) -> "ExportResult":
    """Write a model to the folder `out`, if it does as well on `data`. Returns the comparison.

    `format` is onnx or, for a basecaller, dorado or bonito. For those, `chemistry` and `sample_rate` describe the
    training reads of a model that does not record them.

    >>> wavesmith.export_model("run", out="deployed", int8=True, data="voices")
    """
    from wavesmith.workflows import export as workflow

    reads = {"chemistry": chemistry, "sample_rate": sample_rate}
    with _sensors_at(rate):
        return workflow.export_model(Path(model), Path(out), int8, None if data is None else _data(data), format, reads)


@host_state_kept()
def inspect(
    data: "Data",
    *,
    task: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    rate: float | None = None,
) -> dict[str, Any]:
    """Of a corpus, a `CorpusSummary`: speakers, hours, lengths, rates, problem files and duplicates.

    It is read as `train` would for `task`: classifier, regressor, speaker or detector. By default its labels decide.
    Nanopore reads, a training folder and a model are described too, and `kind` says which it was.

    >>> summary = wavesmith.inspect("clips")
    >>> summary["labels"], summary["problems"]
    """
    from wavesmith.data.recording import ReadOptions
    from wavesmith.workflows import inspect as workflow

    with _sensors_at(rate):
        return workflow.inspect(_data(data), ReadOptions(label_column=label_column, group_column=group_column), task)


@host_state_kept()
def prepare(
    data: "Data",
    *,
    out: AnyPath,
    label_column: str | None = None,
    group_column: str | None = None,
    sample_rate: int | Literal["auto"] | None = None,
    rate: float | None = None,
) -> "CorpusSummary":
    """Pack a corpus into shards in the folder `out`, which then serves as DATA. Returns what `inspect` would.

    >>> wavesmith.prepare("voices", out="shards")["hours"]
    """
    from wavesmith.data.recording import ReadOptions
    from wavesmith.workflows import corpora

    options = ReadOptions(label_column=label_column, group_column=group_column)
    with _sensors_at(rate):
        return corpora.prepare(_data(data), Path(out), options, sample_rate)


def from_arrays(
    clips: Sequence["Audio"],
    *,
    sample_rate: int = 16_000,
    labels: Sequence[object] | None = None,
    speakers: Sequence[object] | None = None,
    sessions: Sequence[object] | None = None,
    model_rate: int | None = None,
) -> Path:
    """Arrays, tensors or lists of samples as DATA. The ids are their positions: "0", "1" and so on.

    `sample_rate` is theirs, and `model_rate` that of the model which is to use them: 16,000 by default, or
    what their sounds need if that cannot hold them.

    >>> wavesmith.train("classifier", wavesmith.from_arrays(clips, labels=words, speakers=who), out="run")
    """
    from wavesmith.audio.decode import check_rate
    from wavesmith.data.bandwidth import packing_rate_of_arrays
    from wavesmith.data.prepared import pack_arrays

    rate = packing_rate_of_arrays(clips, sample_rate) if model_rate is None else check_rate(model_rate)
    return pack_arrays(clips, sample_rate, rate, labels, speakers, sessions)


def register_encoder(name: str, build: Callable[..., "nn.Module"]) -> None:
    """`build(inputs, size, **options)` makes a module from (batch, frames, inputs) to (batch, frames, size).

    The settings {"encoder.kind": "custom", "encoder.name": name} then choose it.

    >>> wavesmith.register_encoder("linear", torch.nn.Linear)
    """
    plugins.add(plugins.ENCODERS, name, build)


def register_task(
    name: str, *, outputs: int, target: Callable[[str], Sequence[float]], loss: Callable[["Tensor", "Tensor"], "Tensor"]
) -> None:
    """Add a task whose network gives `outputs` numbers for a recording.

    `target` turns a label into numbers, and `loss` turns a batch's outputs and targets into their mean loss.

    >>> wavesmith.register_task("age", outputs=1, target=lambda label: [float(label)], loss=torch.nn.functional.l1_loss)
    """
    if name in (*BUILT_IN, "custom"):
        raise WavesmithError(f"The name {name} is taken.")
    plugins.add(plugins.TASKS, name, plugins.UserTask(outputs, target, loss))


def _data(data: "Data") -> Path:
    return Path(_as_source(data))


def _as_source(data: "Data") -> str | Path:
    from wavesmith.data.in_memory import as_source

    return as_source(data)


def _path(path: AnyPath | None) -> Path | None:
    return Path(path) if path else None


def _paths(paths: AnyPath | Sequence[AnyPath] | None) -> tuple[Path, ...]:
    return (Path(paths),) if isinstance(paths, str | Path) else tuple(map(Path, paths or ()))
