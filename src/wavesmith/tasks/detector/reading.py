"""A detector's DATA: recordings with timed labels, or else tight clips that are one event each."""

from dataclasses import replace
from pathlib import Path
from statistics import median

from wavesmith.audio.decode import MIN_SECONDS, AudioFile
from wavesmith.data.annotations import Annotations, read_annotations
from wavesmith.data.formats.event_tables import NO_EVENT
from wavesmith.data.label_files import NoLabels, UnusedLabels
from wavesmith.data.labels import labels_of
from wavesmith.data.names import name_key
from wavesmith.data.recording import Problem, ReadOptions, Recording
from wavesmith.data.sources import list_recordings
from wavesmith.errors import WavesmithError
from wavesmith.timed import Annotation

_BACKGROUND_LABELS = {"background", "backgrounds", "background_noise", "noise", "silence", NO_EVENT}
_LONGEST_CLIP_SECONDS = 15
"""Of the median clip. Longer ones are far likelier to be whole recordings, in a folder for each site."""


def read_events(data: Path, options: ReadOptions, regions: Path | None = None) -> Annotations:
    try:
        return read_annotations(data, options, regions)
    except UnusedLabels:
        raise
    except NoLabels as absence:
        if regions:
            raise
        return _read_clips(data, options, absence)


def least_seconds(read: Annotations) -> float:
    """A tight clip is mixed into other sound, so it may be as short as its event."""
    return 0 if read.tight else MIN_SECONDS


def _read_clips(data: Path, options: ReadOptions, absence: NoLabels) -> Annotations:
    no_clips = NoLabels(f"{absence} It also takes tight clips of single events, in a folder for each label.")
    try:
        listing = list_recordings(data, options)
    except WavesmithError as error:
        raise no_clips from error
    labelled = [recording for recording in listing.recordings if recording.label]
    clips = [recording for recording in labelled if not _is_background(recording)]
    if not clips:
        raise no_clips
    if several := next((clip for clip in clips if len(labels_of(clip.label)) > 1), None):
        raise WavesmithError(
            f"{data}: {several.id} has several labels and no times. A detector needs the times of events, or tight "
            "clips of one event each. To label whole clips, train a classifier with --multi-label."
        )
    seconds = {clip.id: AudioFile(Path(clip.path)).header().seconds for clip in clips}
    if (usual := median(seconds.values())) > _LONGEST_CLIP_SECONDS:
        raise NoLabels(f"{absence} Its recordings last about {usual:.0f} s, too long to be tight clips of one event.")
    marks: dict[str, list[Annotation]] = {recording.id: [] for recording in labelled}
    marks |= {clip.id: [Annotation(0, seconds[clip.id], clip.label)] for clip in clips}
    loose = [Problem(r.id, "unlabelled", "has no label") for r in listing.recordings if not r.label]
    listing = replace(listing, recordings=labelled, problems=listing.problems + loose)
    return Annotations(listing, marks, None, {name: [] for name in marks}, {}, tight=frozenset(seconds))


def _is_background(recording: Recording) -> bool:
    return name_key(recording.label).replace(" ", "_").strip("_") in _BACKGROUND_LABELS
