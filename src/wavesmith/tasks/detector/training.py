"""From a job to the detector task's recipe: its data, its time scale, its budget and its sizes."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.fft import next_fast_len

from wavesmith.console import note, warn
from wavesmith.data.annotations import Annotations
from wavesmith.data.bandwidth import Marks, chosen_rate
from wavesmith.data.groups import choose_field, with_groups
from wavesmith.data.recording import Part
from wavesmith.data.sources import parts_in
from wavesmith.errors import WavesmithError, some_of
from wavesmith.models.card import Card
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import Table, fill_auto
from wavesmith.tasks.common.sizing import choose_width, with_budget
from wavesmith.tasks.common.training_spec import OPTIMISER_SPACE, Job, TrainingSetup, TrainingSpec, read_presets
from wavesmith.tasks.detector.data import EventCorpus
from wavesmith.tasks.detector.lessons import answer, with_taught_events
from wavesmith.tasks.detector.reading import least_seconds, read_events
from wavesmith.tasks.detector.recipe import BEST_F1, DetectorRecipe
from wavesmith.tasks.detector.refusal import is_worth_fitting
from wavesmith.tasks.detector.settings import DetectorSettings

_STEPS_AN_EVENT = 10
"""In a short event of the class with the shortest."""
_STEP_SECONDS = (0.00025, 0.02)
_HOPS_A_WINDOW = 3
_SAMPLES_A_BAND = 6
_CROP_FRAMES = 160
_CROP_SECONDS = (0.08, 10.0)
_DCASE_COLLAR_SECONDS = 0.2
_MANY_CLASSES = 200
_MIXED_WITH_CLIPS = 0.7
_MIXED_BY_EVENTS = ((50, 500), (0.5, 0.1))
"""Between these counts of events in the median class, the share of crops with copies falls."""


def set_up(job: Job[DetectorSettings]) -> TrainingSetup:
    job, training, validation = load_data(job)
    if job.lessons:
        lessons = job.lessons.apart_from(training.corpus, validation.corpus if validation else None, job.settings.data)
        training = with_taught_events(training, lessons)
    return recipe_for(job, training, validation).setup()


def load_data(job: Job[DetectorSettings]) -> tuple[Job[DetectorSettings], EventCorpus, EventCorpus | None]:
    """The job with its groups decided, and its training and validation data. Very few events have no validation."""
    whole, field = _load(job, job.data, "train", None)
    job = replace(job, settings=fill_auto(job.settings, {"data.name_field": field}))
    marked = set(whole.all_events["label"].tolist())
    if unused := [name for label, name in enumerate(whole.names) if label not in marked]:
        raise WavesmithError(f"{job.data}: no event of {some_of(unused)} is in an annotated region. See data.ignore.")
    if source := job.validation_source(whole.corpus):
        return job, whole, _load(job, source, "valid", whole)[0]
    data = job.settings.data
    if len(whole.all_events) < data.hold_out_from:
        return job, whole, None
    return job, *whole.hold_out(data.validation_share, not data.legacy_split)


def recipe_for(job: Job[DetectorSettings], training: EventCorpus, validation: EventCorpus | None) -> DetectorRecipe:
    """It decides the budget and each "auto" size. The events may come from anywhere, such as another model."""
    settings = with_budget(job.settings, training.seconds / 3600)
    settings = fill_auto(settings, _sizes(replace(job, settings=settings), training))
    return DetectorRecipe(replace(job, settings=settings), training, validation)


def _read(source: Path, settings: DetectorSettings, part: Part) -> Annotations:
    data = settings.data
    regions = Path(data.regions) if data.regions else None
    read = read_events(source, data.read_options(part), regions)
    if data.partly_labelled:
        read = read.as_partial()
    if part == "train" and len(parts_in(read.listing)) > 1:  # the other parts have no say in the rate or the step
        marks = {r.id: read.marks[r.id] if r.part == "train" else [] for r in read.listing.recordings}
        read = replace(read, marks=marks)
    labels = {mark.name for marks in read.marks.values() for mark in marks} - set(data.ignore)
    if not labels:
        lack = "no row has the verdict yes" if read.rejected else "its label files hold no event"
        raise WavesmithError(f"{source}: {lack}.")
    if len(labels) > _MANY_CLASSES:
        raise WavesmithError(
            f"{source}: has {len(labels):,} different labels ({some_of(sorted(labels), 3)}), and the limit is "
            f"{_MANY_CLASSES}. --label-column chooses another column or tier."
        )
    return read


def _load(
    job: Job[DetectorSettings], source: Path, part: Part, training: EventCorpus | None
) -> tuple[EventCorpus, str]:
    """Returns the field of the names that gives the groups, too."""
    data = job.settings.data
    read = _read(source, job.settings, part)
    if part == "train" and (absent := set(data.ignore) - {m.name for marks in read.marks.values() for m in marks}):
        warn(f"data.ignore has no effect on {some_of(sorted(absent))}: there is no such label.")
    known = training.names if training else []
    least_rate = training.corpus.least_rate if training else None
    options = replace(data.read_options(part), least_rate=least_rate or 0)
    corpus = job.load(read.listing, options, _wanted_marks(read, job.settings), least_seconds(read))
    field = data.name_field
    if part == "train":
        labels = [" ".join(sorted({mark.name for mark in read.marks[r.id]})) for r in corpus.recordings]
        field = choose_field(corpus, data.group_pattern, field, labels)
    corpus = with_groups(corpus, data.group_pattern, field, strict=part == "train")
    events = EventCorpus.of(corpus, read, known, data.ignore)
    if job.settings.batch.mixed:
        events = events.with_clips_noticed()
    if events.tight:
        note(f"{source}: {len(events.tight):,} clips are one event each, and are mixed into background sound.")
    warn(*events.warnings)
    return events, field


def _step_seconds(events: Iterable[tuple[object, float]]) -> float:
    """From each event's label and length."""
    lengths: dict[object, list[float]] = {}
    for label, seconds in events:
        lengths.setdefault(label, []).append(seconds)
    shortest = min(np.quantile(own, 0.25) for own in lengths.values())
    return float(np.clip(shortest / _STEPS_AN_EVENT, *_STEP_SECONDS))


def _choose_rate(data: Path, settings: DetectorSettings) -> int:
    """By the sound of the events, and not of what lies between them."""
    read = _read(data, settings, "train")
    return chosen_rate(read.listing.recordings, _wanted_marks(read, settings))


def _wanted_marks(read: Annotations, settings: DetectorSettings) -> Marks:
    return {name: [mark for mark in own if mark.name not in settings.data.ignore] for name, own in read.marks.items()}


def _suit_features(data: Path, settings: DetectorSettings, rate: int) -> Table:
    marks = [mark for own in _read(data, settings, "train").marks.values() for mark in own]
    step = _step_seconds((m.name, m.end - m.start) for m in marks if m.name not in settings.data.ignore)
    hop = round(step * rate)
    window = 2 * next_fast_len(int(np.clip(_HOPS_A_WINDOW * hop, 128, 16384)) // 2, real=True)
    return {"hop": hop, "window": window, "bands": min(window // _SAMPLES_A_BAND, 64)}


def _sizes(job: Job[DetectorSettings], training: EventCorpus) -> dict[str, float | str]:
    settings = job.settings
    events = training.all_events
    lengths = events["end"] - events["start"]
    median = float(np.median(lengths))
    frame = settings.samples_a_frame / settings.features.rate
    # Two thirds of the width, in steps of 16: a few classes need less room than hundreds of voices.
    width = max(64, 16 * round(choose_width(settings, training.seconds / 3600, job.world) / 24))
    return {
        "encoder.channels": width,
        "encoder.blocks": 8,
        "encoder.pooled": 2 * width,
        "encoder.output": "mix",
        "head.subframes": int(np.clip(round(frame / _step_seconds(zip(events["label"], lengths, strict=True))), 1, 32)),
        "batch.crop_seconds": round(float(np.clip(_CROP_FRAMES * frame, *_CROP_SECONDS)), 3),
        "batch.size": 64 if job.world.device.type == "cuda" else 4 if settings.encoder.is_adapted_frozen else 16,
        "batch.mixed": _mixed_share(training),
        "refusal.enabled": is_worth_fitting(np.bincount(events["label"])),
        "scoring.collar": float(f"{min(median / 4, max(_DCASE_COLLAR_SECONDS, median / 50)):.1g}"),
    }


def _mixed_share(training: EventCorpus) -> float:
    if training.tight:
        return _MIXED_WITH_CLIPS
    return round(float(np.interp(np.median(np.bincount(training.all_events["label"])), *_MIXED_BY_EVENTS)), 2)


def _preset_for(init: Card) -> str:
    if init.tables(FrameNetworkSettings, "--init").encoder.is_adapted_frozen:
        return "released"
    return "fast" if init.task == "detector" else "pretrained"


TRAINING = TrainingSpec(
    settings=DetectorSettings,
    presets=read_presets(Path(__file__).parent / "presets"),
    set_up=set_up,
    answer=answer,
    monitor=BEST_F1,
    choose_rate=_choose_rate,
    suit_features=_suit_features,
    network_tables=("features", "encoder", "head"),
    preset_for_init=_preset_for,
    search_space=OPTIMISER_SPACE | {"augment.noise": "0.0:0.8", "batch.events": "0.1:0.9"},
)
