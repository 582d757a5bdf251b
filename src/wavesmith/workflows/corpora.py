"""`inspect` and `prepare`: what a corpus holds, and packing it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from wavesmith.audio.decode import MIN_SECONDS, check_rate
from wavesmith.data.annotations import Annotations, read_annotations
from wavesmith.data.bandwidth import lost_energy_warnings, packing_rate, suitable_rate
from wavesmith.data.corpus import Corpus, load_corpus, scan_corpus
from wavesmith.data.label_files import NoLabels, UnusedLabels
from wavesmith.data.labels import refuse_other_than_classes
from wavesmith.data.names import CaseInDoubt
from wavesmith.data.numbers import with_numbers
from wavesmith.data.prepared import is_prepared, prepared_rate, shard_store, write_index
from wavesmith.data.recording import Listing, ReadOptions, Recording
from wavesmith.data.sensor_scale import chosen_scale
from wavesmith.data.sources import list_recordings
from wavesmith.data.summary import CorpusSummary, summarise
from wavesmith.errors import WavesmithError
from wavesmith.notices import Notice
from wavesmith.settings import AUTO

TASKS = ("classifier", "regressor", "speaker", "detector")
_LABEL_CHECKS = {"classifier": refuse_other_than_classes, "regressor": with_numbers}


def inspect(data: Path, options: ReadOptions, task: str | None = None) -> CorpusSummary:
    """DATA is read as `train` reads it for this task, or for the one that its labels suggest."""
    if task is not None and task not in TASKS:
        raise WavesmithError(f"--task {task}: expected {', '.join(TASKS)}.")
    try:
        return _inspect(data, replace(options, labels="auto"), task)
    except CaseInDoubt as doubt:
        summary = _inspect(data, replace(options, labels="keep_case"), task)
        return summary | {"warnings": [_would_stop(summary["task"], doubt), *summary["warnings"]]}


def prepare(data: Path, out: Path, options: ReadOptions, sample_rate: int | str | None) -> CorpusSummary:
    """Names are stored as they are written, so that a run's own settings decide about them."""
    if sample_rate is None:
        rate = prepared_rate(data) if is_prepared(data) else packing_rate(data, options)
    else:
        rate = suitable_rate(data, options) if sample_rate == AUTO else check_rate(sample_rate)
    store = shard_store(data, out, rate)
    packing = replace(options, sample_rate=rate, keep_cells=True, labels="as_written")
    packing = replace(packing, sensor_scale=chosen_scale(data, options) or 0.0)
    corpus = _with_energy_warnings(load_corpus(data, packing, cache=lambda *_: store))
    listing = Listing(
        corpus.source,
        corpus.recordings,
        corpus.problems,
        corpus.label_order,
        corpus.from_folders,
        list(corpus.warnings),
    )
    write_index(out, listing, corpus.files, rate)
    return inspect(out, ReadOptions())


def _inspect(data: Path, options: ReadOptions, task: str | None) -> CorpusSummary:
    if task == "detector":
        return _of_events(data, read_annotations(data, options), options)
    if task or is_prepared(data):
        return _of_clips(data, options, task)
    try:
        read = read_annotations(data, options)
    except CaseInDoubt:
        raise
    except NoLabels as absence:
        summary = _of_clips(data, options, None)
        # Transcripts and notes lie beside many a corpus of clips, and matter only if nothing else labels it.
        if isinstance(absence, UnusedLabels) and summary["unlabelled"]:
            return _also_for_detector(summary, absence)
        return summary
    except WavesmithError as fault:
        if not any(r.label or r.speaker for r in _as_clips(data, options)):
            raise
        return _also_for_detector(_of_clips(data, options, None), fault)
    if _suits_detector(data, read, options):
        return _of_events(data, read, options)
    return _of_clips(data, options, None)


def _suits_detector(data: Path, read: Annotations, options: ReadOptions) -> bool:
    """Timed labels may also be a manifest of segments, or a few files among folders of clips."""
    clips = _as_clips(data, options)
    if not any(recording.label or recording.speaker for recording in clips):
        return True
    if data.is_dir() and not any(recording.is_segment for recording in clips):
        return any(read.marks.values()) and 2 * len(read.marks) >= len(clips)
    # Rows with no times, and very short ones, make sense only as events.
    return any(r.end is None or r.end - r.start < MIN_SECONDS for r in clips) and any(r.label for r in clips)


def _as_clips(data: Path, options: ReadOptions) -> list[Recording]:
    try:
        return list_recordings(data, replace(options, labels="keep_case")).recordings
    except WavesmithError:
        return []


def _of_clips(data: Path, options: ReadOptions, task: str | None) -> CorpusSummary:
    if is_prepared(data):
        corpus = scan_corpus(data, replace(options, sample_rate=prepared_rate(data)))
        task = task or _task_of(corpus.recordings)
    else:
        listing = list_recordings(data, options)
        task = task or _task_of(listing.recordings)
        corpus = scan_corpus(listing, replace(options, sample_rate=_training_rate(task, data, options)))
    summary = summarise(_with_energy_warnings(corpus), task)
    if task in _LABEL_CHECKS and len(corpus):
        try:
            _LABEL_CHECKS[task](corpus)
        except WavesmithError as fault:
            summary["warnings"].append(_would_stop(task, fault))
    return summary


def _task_of(recordings: list[Recording]) -> str:
    has_only_speakers = any(r.speaker for r in recordings) and not any(r.label for r in recordings)
    return "speaker" if has_only_speakers else "classifier"


def _of_events(data: Path, read: Annotations, options: ReadOptions) -> CorpusSummary:
    from wavesmith.tasks.detector.data import EventCorpus

    if any(read.marks.values()):
        options = replace(options, sample_rate=_training_rate("detector", data, options))
    corpus = scan_corpus(read.listing, options)
    summary = summarise(corpus, "detector") | {"unlabelled": 0}
    if not len(corpus):
        return summary
    events = EventCorpus.of(corpus, read, [], ())
    counts = Counter(events.names[label] for label in events.all_events["label"].tolist())
    return summary | {"events": dict(counts.most_common()), "warnings": summary["warnings"] + events.warnings}


def _training_rate(task: str, data: Path, options: ReadOptions) -> int:
    from wavesmith.workflows.request import TrainRequest, resolve

    columns = {"data.label_column": options.label_column, "data.group_column": options.group_column}
    overrides = {key: value for key, value in columns.items() if value} | {"data.labels": options.labels}
    settings: Any = resolve(TrainRequest(task=task, data=data, out=Path(), overrides=(overrides,))).settings
    return int(settings.features.rate)


def _also_for_detector(summary: CorpusSummary, fault: WavesmithError) -> CorpusSummary:
    return summary | {"warnings": [*summary["warnings"], _would_stop("detector", fault)]}


def _would_stop(task: str, fault: WavesmithError) -> str:
    return Notice("labels", f"Training a {task} would stop: {fault.message}")


def _with_energy_warnings(corpus: Corpus) -> Corpus:
    return replace(corpus, warnings=[*lost_energy_warnings(corpus), *corpus.warnings])
