"""`calibrate`: a speaker model's back end and probabilities, fitted to the user's recordings."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from wavesmith.console import note, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.scratch import scratch_corpus
from wavesmith.errors import WavesmithError
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import ProblemEntry, options_for_test, problem_entries
from wavesmith.inference.own_output import refuse_own_table
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.metrics.calibration import fit_logistic
from wavesmith.metrics.caveats import as_stored, with_kinds
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel, read_model
from wavesmith.output_folders import writing_folder
from wavesmith.tasks.speaker.calibration import adaptation
from wavesmith.tasks.speaker.calibration.fitting import fit_calibration
from wavesmith.tasks.speaker.calibration.sample import Sample
from wavesmith.tasks.speaker.embedding import speech_samples
from wavesmith.tasks.speaker.scoring import trial_warnings, unit_length
from wavesmith.tasks.speaker.split import by_speaker, for_speakers, validation_clips, with_speakers
from wavesmith.tasks.speaker.trials import Trials, generate_trials
from wavesmith.workflows.load import open_model
from wavesmith.workflows.released import locate

_MOST_CLIPS = 2000
_MOST_SPEAKERS = 400
_LEAST_NEW_SPEAKERS = 8


class CalibrationResult(TypedDict):
    """The figures are of speakers who had no part in the fit."""

    task: str
    eer: float
    """The equal error rate."""
    eer_interval: list[float]
    eer_before: float
    """That of the model as it was given, on the same trials."""
    cllr: float
    """The cost of the probabilities. 0 is perfect, and 1 is what always saying a half costs."""
    trials: int
    """The number of pairs of recordings that were scored."""
    target_trials: int
    """The trials in which one person speaks on both sides."""
    folds: int
    """The number of parts in which the speakers were held out."""
    shrinkage: float | None
    """The new back end's regularisation. None if the old back end was kept."""
    speakers: int
    least_false_accept: float
    """The lowest `false_accept` that `verify` will take."""
    recordings: int
    warnings: list[str]
    problems: list[ProblemEntry]


def calibrate(
    model: str | Path,
    data: str | Path,
    out: str | Path,
    keep_backend: bool,
    label_column: str | None,
    group_column: str | None,
    device: str,
) -> CalibrationResult:
    saved = read_model(locate(model))
    if saved.card.task != "speaker":
        raise WavesmithError(f"{model}: is a {saved.card.task} model, and only speaker models can be calibrated.")
    if Path(out).resolve() == saved.folder.resolve():
        raise WavesmithError(f"--out {out} is the model itself. Choose another folder.")
    refuse_own_table(Path(data), label_column or group_column)
    with writing_folder(out, "calibrate", [data]) as folder:
        runtime = open_model(saved, device)._runtime
        options = replace(for_speakers(options_for_test(saved.card, label_column, group_column)), part="train")
        provenance = Provenance.of(saved)
        with scratch_corpus(data, options) as listed:
            corpus = with_speakers(listed)
            clips = validation_clips(_some_speakers(_new_speakers(corpus, provenance)), _MOST_CLIPS)
            if saved.card.preprocessing["trim_pauses"]:
                clips = clips.changed("speech-1", speech_samples)
            trials = _trials(clips)
            warnings = provenance.leaks(clips, "calibration", ("training",)) + trial_warnings(trials, clips)
            warn(*warnings)
            sample = Sample.of(clips, trials)
            pipeline = mean_pipeline(runtime, saved.card.preprocessing["window_seconds"], saved.card.sample_rate)
            vectors = unit_length(np.array([*pipeline.run(clips_of(clips)), *pipeline.run(clips_of(sample.crops))]))
        fitted, figures = _fit(saved, sample, vectors, keep_backend)
        figures |= {"recordings": len(clips), "warnings": warnings}
        provenance = provenance.adding("validation", clips)
        update = {"figures": as_stored(figures), "seen_speakers": provenance.speakers}
        card = fitted.card.model_copy(update=update)
        replace(fitted, folder=folder, card=card, extras=fitted.extras | provenance.extras).write()
    return cast(
        CalibrationResult, {"task": "speaker", **with_kinds(figures), "problems": problem_entries(corpus.problems)}
    )


def _new_speakers(corpus: Corpus, provenance: Provenance) -> Corpus:
    """A model is too sure of those whom it was trained on."""
    is_known = provenance.has_heard(corpus, "training")
    groups = by_speaker(corpus).values()
    new = [rows for rows in groups if not is_known[rows].any()]
    if len(new) == len(groups) or len(new) < _LEAST_NEW_SPEAKERS:
        return corpus
    note(f"Leaving out the {len(groups) - len(new):,} speakers whom the model was trained on. {len(new):,} remain.")
    return corpus.select(row for rows in new for row in rows)


def _some_speakers(corpus: Corpus) -> Corpus:
    """Those with several sessions first."""
    groups = list(by_speaker(corpus).values())
    shuffled = [groups[place] for place in np.random.default_rng(0).permutation(len(groups))]
    shuffled.sort(key=lambda rows: len({corpus.recordings[row].session for row in rows}) == 1)
    return corpus.select(sorted(row for rows in shuffled[:_MOST_SPEAKERS] for row in rows))


def _trials(clips: Corpus) -> Trials:
    """Across sessions, if enough speakers have two."""
    speakers = np.array([recording.speaker for recording in clips.recordings])
    one_session = replace(clips, recordings=[recording._replace(session="") for recording in clips.recordings])
    for corpus in (clips, one_session) if len(set(speakers)) >= adaptation.LEAST_SPEAKERS else ():
        trials = generate_trials(corpus)
        if len(set(speakers[trials.pairs[trials.is_target, 0]])) >= adaptation.LEAST_SPEAKERS:
            return trials
    raise WavesmithError(
        f"{clips.source}: calibrating needs {adaptation.LEAST_SPEAKERS} speakers with two recordings each, and is "
        "better with 20 or more. DATA must be the folder that holds the SPEAKER folders, or a manifest."
    )


def _fit(
    saved: SavedModel, sample: Sample, vectors: np.ndarray, keep_backend: bool
) -> tuple[SavedModel, dict[str, Any]]:
    has_enough = len(adaptation.speakers_with_targets(sample)) >= adaptation.LEAST_SPEAKERS_TO_ADAPT
    may_adapt = has_enough and not keep_backend
    if not (has_enough or keep_backend):
        note(f"The back end is kept, as judging a new one needs {adaptation.LEAST_SPEAKERS_TO_ADAPT} speakers.")
    chosen, figures = adaptation.adapted_where_it_helps(sample, vectors, may_adapt)
    calibration = fit_calibration(sample, chosen.trials, chosen.scores)
    is_whole = sample.is_whole[chosen.trials]
    whole = (chosen.scores[is_whole], sample.is_target[chosen.trials][is_whole])
    slope, offset, _ = fit_logistic(*whole)
    thresholds = {"slope": slope, "offset": offset}
    card = saved.card.model_copy(update={"thresholds": thresholds, "calibration": calibration.model_dump()})
    figures |= {
        "shrinkage": chosen.shrinkage,
        "speakers": calibration.speakers,
        "least_false_accept": calibration.least_false_accept,
    }
    fitted = replace(saved, card=card)
    return fitted if chosen.matrix is None else _mapped(fitted, chosen.matrix, chosen.shrinkage), figures


def _mapped(saved: SavedModel, matrix: np.ndarray, shrinkage: float | None) -> SavedModel:
    if "cohort" in saved.extras:
        saved = replace(saved, extras=saved.extras | {"cohort": unit_length(saved.extras["cohort"] @ matrix)})
    if saved.graph:
        from wavesmith.export.linear_map import with_linear_map

        return replace(saved, graph=with_linear_map(saved.graph, matrix))
    backend = saved.card.settings.get("backend", {})
    if backend.get("method") not in ("whiten", "lda"):  # the others skip the projection, which is the identity
        backend = backend | {"method": "lda", "shrinkage": shrinkage, "dimensions": len(matrix)}
    card = saved.card.model_copy(update={"settings": saved.card.settings | {"backend": backend}})
    projection = saved.weights["backend.projection"] @ matrix
    return replace(saved, card=card, weights=saved.weights | {"backend.projection": projection})
