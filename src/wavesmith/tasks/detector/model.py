"""A trained detector: finding events, and evaluating."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Unpack

import numpy as np
from pydantic import TypeAdapter

from wavesmith.audio.clips import Audio, Clip
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note, warn
from wavesmith.data.annotations import Annotations
from wavesmith.data.groups import missing_group_warnings
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.recording import Listing, Problem, ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.data.subgroups import subgroup_rows
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.live import Listener
from wavesmith.inference.loaded_model import (
    Evaluation,
    LoadedModel,
    options_for_test,
    with_trained_groups,
)
from wavesmith.inference.options import DetectOptions
from wavesmith.inference.own_output import UNEDITED, copy_warnings, unedited
from wavesmith.inference.pipeline import Outputs, Pipeline
from wavesmith.inference.robustness import Robustness
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.unfamiliar import unfamiliar_notices
from wavesmith.inference.work import Findings, as_json
from wavesmith.metrics.events import Tolerance
from wavesmith.models.card import Card
from wavesmith.models.store import CARD, SavedModel
from wavesmith.notices import Notice
from wavesmith.options import check_options
from wavesmith.outputs import is_as_written
from wavesmith.tasks.detector.ambience import Ambience, spectral_shape
from wavesmith.tasks.detector.data import EventCorpus, unknown_warnings
from wavesmith.tasks.detector.decoding import Framing, Rule, decode, live_hop, settled_events, step_pipeline
from wavesmith.tasks.detector.reading import least_seconds, read_events
from wavesmith.tasks.detector.scoring import found_exactly, score, scoring_warnings, subgroup_figures
from wavesmith.timed import Annotation

_BY_CHANNEL = ("event_f1", "event_f1_interval", "segment_f1", "false_alarms_per_hour")
_MOST_WINDOWS_COMPARED = 100


class DetectorEvaluation(Evaluation):
    event_f1: float
    """The harmonic mean of `precision` and `recall`, with all classes pooled."""
    event_f1_interval: list[float]
    macro_event_f1: float
    """The mean of the classes' event F1."""
    segment_f1: float
    """The F1 of whether each class is present in each segment."""
    segment_f1_interval: list[float]
    precision: float
    """The share of found events that are right."""
    recall: float
    """The share of true events that were found."""
    false_alarms_per_hour: float
    """Found events that match no true one, for each annotated hour."""
    hits_on_nothing: int
    """False alarms that overlap no true event."""
    hits_on_nothing_per_hour: float
    mistimed_hits: int
    """False alarms that overlap a true event of their class."""
    mislabelled_hits: int
    """False alarms that overlap only true events of other classes."""
    overlap_precision: float
    """The share of found events that overlap a true one of their class."""
    overlap_recall: float
    """The share of true events that a found one of their class overlaps."""
    recall_interval: list[float]
    partly_labelled: bool
    unjudged_hits: int
    """Events found in the unmarked audio of partly labelled recordings. No figure counts them."""
    subgroups: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    """For each column of `by`, the figures for each of its values."""
    background: NotRequired[dict[str, float]]
    """The `hours`, `false_alarms` and `false_alarms_per_hour` of the `background` recordings."""
    events: int
    """The number of true events."""
    classes: dict[str, dict[str, float]]
    """For each class, the figures that have no interval here, with `event_f1`, `segment_f1` and `recall`."""
    tolerance: dict[str, float]
    """The `collar`, `onsets_only` and `segment_seconds` that were used."""
    hours: float
    """The annotated time."""
    recordings: int
    groups: int


class Detection(NamedTuple):
    """What is kept of one recording."""

    events: list[Annotation]
    is_unfamiliar: bool


class DetectorModel(LoadedModel):
    _required_numbers = Framing._fields

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        self._rules = rules_of(saved)
        self._ambience = _ambience_of(saved)

    @property
    def labels(self) -> list[str]:
        return list(self._saved.card.labels)

    def detect(
        self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[DetectOptions]
    ) -> list[Annotation]:
        """The events, in the order of their starts. The score of one is the mean probability of its steps.

        >>> for start, end, label, confidence in model.detect("night.wav"): ...
        """
        return self._detection(options).of_one(audio, sample_rate).events

    def detect_all(self, *inputs: Data, **options: Unpack[DetectOptions]) -> Results[list[Annotation]]:
        """By id, for files, folders and manifests. Unusable recordings are reported and left out."""
        results = self._detection(options).of_all(inputs)
        findings = Findings(results.problems, results.warnings)
        return Results({name: found.events for name, found in results.items()}, findings)

    def listen(self, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[DetectOptions]) -> Listener[Annotation]:
        """Detect events in live audio. Each comes out just after its end."""
        card = self._saved.card
        framing = framing_of(card)
        frame_samples = round(framing.step_seconds * card.settings["head"]["subframes"] * self._rate)
        settle = partial(
            settled_events, rules=self._rules_for(options), step_seconds=framing.step_seconds, is_live=True
        )
        pipeline = step_pipeline(self._runtime, framing, settle, live_hop(self._runtime, framing, frame_samples))
        named = pipeline.then(lambda clip, parts: (event for part in parts for event in self._named(clip, part)))
        return Listener(named.follow, card, sample_rate)

    def evaluate(
        self,
        data: Data,
        *,
        collar: float | None = None,
        onsets_only: bool | None = None,
        segment_seconds: float | None = None,
        threshold: float | None = None,
        regions: str | Path | None = None,
        partly_labelled: bool = False,
        background: Data | None = None,
        by: str | Sequence[str] = (),
        label_column: str | None = None,
        group_column: str | None = None,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> DetectorEvaluation:
        """Event and segment F1 with 95% intervals, and false alarms an hour, in all and for each class.

        The first three options default to the run's [scoring]. `regions` is a UEM file. `background` is sound with no
        event in it. `by` names columns of a table of events, or `folder` or `group`.

        >>> model.evaluate("test-annotated", background="noise", by="folder")["hits_on_nothing"]
        """
        card = self._saved.card
        asked = {"collar": collar, "onsets_only": onsets_only, "segment_seconds": segment_seconds}
        tolerance = Tolerance(**card.settings["scoring"] | {k: v for k, v in asked.items() if v is not None})
        if not (tolerance.collar > 0 and tolerance.segment_seconds >= 0.001):
            raise WavesmithError("--collar must be above 0, and --segment-seconds at least 0.001.")
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        pipeline = self._pipeline({"threshold": threshold})
        options = replace(options_for_test(card, label_column, group_column), keep_cells=bool(by))
        bounds = Path(regions) if regions else None
        with annotated_corpus(card, Path(as_source(data)), options, bounds, partly_labelled) as test:
            corpus = test.corpus
            if channels and test.mixtures:
                raise WavesmithError(f"--robustness needs recordings with timed labels, and {corpus.source} has clips.")
            parts = {column: subgroup_rows(corpus, column) for column in ([by] if isinstance(by, str) else by)}
            warnings = test.warnings + unknown_warnings(test, self.labels) + scoring_warnings(test)
            alarms = {} if background is None else {"background": self._false_alarms(background, pipeline)}
            found = pipeline.run(test.clips())
            metrics, self._details = score(test, found, tolerance)
            metrics |= alarms
            if parts:
                metrics["subgroups"] = {name: subgroup_figures(test, found, tolerance, parts[name]) for name in parts}
            if channels:
                metrics["robustness"] = channels.measure(
                    corpus, lambda clips: score(test, pipeline.run(clips), tolerance)[0], metrics, _BY_CHANNEL
                )
        warnings += copy_warnings(found_exactly(test, found))
        warnings += missing_group_warnings(corpus, "test", card.seen_speakers.get("training", []))
        return self._evaluation(corpus, metrics, warnings)

    def _false_alarms(self, background: Data, pipeline: Pipeline[np.ndarray]) -> dict[str, float]:
        with scratch_corpus(as_source(background), ReadOptions(sample_rate=self._rate, labels="as_written")) as corpus:
            count = sum(map(len, pipeline.run(clips_of(corpus))))
            hours = corpus.seconds / 3600
        return {"hours": hours, "false_alarms": count, "false_alarms_per_hour": count / hours}

    def _detection(self, options: DetectOptions) -> AudioWork[Detection]:
        pipeline = self._pipeline(options)
        described = Pipeline(self._runtime, pipeline.cut, partial(self._detected, pipeline), self._rate)
        # Naming the form of a result keeps those that were stored as bare lists from being read back.
        settings = {**options, "result": list(Detection._fields)}
        return AudioWork(self._saved.card, described, as_json(Detection), settings, review=_review)

    def _detected(self, pipeline: Pipeline[np.ndarray], clip: Clip, outputs: Outputs) -> Detection:
        shapes: list[np.ndarray] = []

        def overheard() -> Outputs:
            for window, logits in outputs:
                if self._ambience and len(shapes) < _MOST_WINDOWS_COMPARED:
                    shapes.append(spectral_shape(window.samples))
                yield window, logits

        events = self._named(clip, pipeline.reduce(clip, overheard()))
        return Detection(events, bool(self._ambience and self._ambience.is_unlike(shapes)))

    def _pipeline(self, options: DetectOptions) -> Pipeline[np.ndarray]:
        framing = framing_of(self._saved.card)
        decoder = partial(decode, rules=self._rules_for(options), step_seconds=framing.step_seconds)
        return step_pipeline(self._runtime, framing, decoder)

    def _rules_for(self, options: DetectOptions) -> list[Rule]:
        check_options(DetectOptions, options)
        if threshold := options.get("threshold"):
            return [rule._replace(threshold=threshold, least_peak=0) for rule in self._rules]
        return self._rules

    def _named(self, clip: Clip, events: np.ndarray) -> list[Annotation]:
        labels = self.labels
        return [
            Annotation(clip.start + start, clip.start + end, labels[label], score, clip.name, clip.channel, "detect")
            for start, end, label, score in events.tolist()
        ]


def _review(detections: Iterable[Detection]) -> list[Notice]:
    return unfamiliar_notices(detection.is_unfamiliar for detection in detections)


def _ambience_of(saved: SavedModel) -> Ambience | None:
    stored = (saved.card.calibration or {}).get("ambience")
    try:
        return TypeAdapter(Ambience).validate_python(stored) if stored else None
    except ValueError as error:
        raise WavesmithError(f"{saved.folder / CARD}: is damaged: its ambience cannot be read.") from error


def framing_of(card: Card) -> Framing:
    return Framing(*(card.preprocessing[name] for name in Framing._fields))


def rules_of(saved: SavedModel) -> list[Rule]:
    try:
        entries = (saved.card.calibration or {})["rules"]
        return [Rule(**entry) for entry, _ in zip(entries, saved.card.labels, strict=True)]
    except (KeyError, TypeError, ValueError) as error:
        raise WavesmithError(f"{saved.folder / CARD}: is damaged: it gives no rule for each label.") from error


@contextmanager
def annotated_corpus(
    card: Card, data: Path, options: ReadOptions, regions: Path | None, partly_labelled: bool = False
) -> Iterator[EventCorpus]:
    """Read as the model's training data was. No copy of the audio stays."""
    trained = card.settings["data"]
    read = read_events(data, options, regions)
    if read.regions is None and not read.tight and trained.get("regions"):
        read = _within_trained_regions(data, options, Path(trained["regions"])) or read
    listing = _without_own_output(read) if options.part == "test" else read.listing
    if partly_labelled:
        read = read.as_partial()
    with scratch_corpus(listing, options, min_seconds=least_seconds(read)) as corpus:
        grouped = with_trained_groups(card, corpus, options.group_column)
        yield EventCorpus.of(grouped, read, card.labels, trained["ignore"]).in_mixtures()


def _without_own_output(read: Annotations) -> Listing:
    listing = read.listing
    unreviewed = {file for name, file in read.label_files.items() if name not in read.partial}
    own = {file for file in unreviewed if is_as_written(file)}
    kept = [recording for recording in listing.recordings if read.label_files.get(recording.id) not in own]
    if own and not kept:
        raise unedited(min(own))
    lost = [
        Problem(name, "unlabelled", f"{file.name} {UNEDITED}") for name, file in read.label_files.items() if file in own
    ]
    return replace(listing, recordings=kept, problems=listing.problems + lost)


def _within_trained_regions(data: Path, options: ReadOptions, regions: Path) -> Annotations | None:
    """None unless the run's UEM file names some of these recordings."""
    if not regions.is_file():
        warn(f"{regions}, the run's data.regions, is not there, so {data} counts as annotated from end to end.")
        return None
    read = read_events(data, options, regions)
    if not read.regions:
        return None
    note(f"Scoring within the regions of {regions}, the run's data.regions.")
    return read
