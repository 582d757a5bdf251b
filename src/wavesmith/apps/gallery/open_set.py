"""Open-set figures: how often the enrolled are named, and how often strangers are."""

from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from wavesmith.apps.gallery.naming import Namer
from wavesmith.apps.gallery.sources import as_numbers, footprints_of
from wavesmith.apps.gallery.voices import Voices
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.names import name_key
from wavesmith.data.overlap import shares_audio, shares_recording
from wavesmith.data.recording import ReadOptions
from wavesmith.data.scratch import scratch_corpus
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import ProblemEntry, problem_entries
from wavesmith.inference.own_output import refuse_own_table
from wavesmith.metrics.caveats import LEAK, with_kinds
from wavesmith.metrics.intervals import share_interval
from wavesmith.models.provenance import Provenance
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.hearing import hearing_pipeline
from wavesmith.tasks.speaker.split import with_speakers


class OpenSetFigures(TypedDict):
    """Rates are fractions, and None where the data has nobody of that kind."""

    named: float | None
    """Of enrolled people's clips, those given the right name: the detection and identification rate."""
    named_interval: list[float] | None
    misnamed: float | None
    """Of those clips, the share given a wrong name."""
    missed: float | None
    """Of those clips, the share called unknown."""
    accuracy: float | None
    """Of those clips, the share whose nearest person is the right one, with no threshold."""
    false_accept_rate: float | None
    """Of strangers' clips, those given any name."""
    false_accept_interval: list[float] | None
    enrolled_clips: int
    """The number of test clips of enrolled people."""
    enrolled_speakers: int
    """The number of people who speak in those."""
    stranger_clips: int
    """The number of test clips of other people."""
    strangers: int
    """The number of people who speak in those."""


class GalleryEvaluation(OpenSetFigures):
    task: str
    people: int
    """The number in the gallery."""
    threshold: float
    """The least score that could get a name."""
    asked_false_accept: float | None
    """The share of strangers for which that was set. None if it was set by hand."""
    warnings: list[str]
    problems: list[ProblemEntry]


def evaluate(namer: Namer, data: str | Path, options: ReadOptions) -> GalleryEvaluation:
    voices = namer.voices
    refuse_own_table(Path(data), options.group_column)
    with scratch_corpus(data, options) as listed:
        corpus, warnings = _unheard(with_speakers(listed), voices)
        # The data says who speaks in each clip.
        heard = hearing_pipeline(namer.model._pipeline, one_voice=True).run(clips_of(corpus))
    vectors = np.array([clip.vector for clip in heard])
    speakers = np.array([name_key(recording.speaker) for recording in corpus.recordings])
    names = np.array(list(map(name_key, voices.names)))
    people, scores = voices.nearest(vectors)
    is_accepted = scores >= namer.thresholds(vectors, [clip.seconds for clip in heard])
    figures = open_set_figures(speakers, np.isin(speakers, names), names[people] == speakers, is_accepted)
    if not figures["strangers"]:
        warnings.append(Notice("data", "Everyone in the data is enrolled, so false accepts are not measured."))
    if not figures["enrolled_speakers"]:
        warnings.append(Notice("data", f"Nobody in the data has an enrolled name, such as {some_of(voices.names, 3)}."))
    notices = [*namer.notices, *warnings, *Provenance.of(namer.model._saved).leaks(corpus, "test")]
    warn(*notices)
    evaluation = {
        "task": "gallery",
        **figures,
        "people": len(names),
        "threshold": namer.point.threshold,
        "asked_false_accept": namer.point.rate,
        "warnings": notices,
        "problems": problem_entries(corpus.problems),
    }
    return cast(GalleryEvaluation, with_kinds(evaluation))


def _unheard(corpus: Corpus, voices: Voices) -> tuple[Corpus, list[Notice]]:
    """Without the clips that share audio with enrolled ones."""
    prints = footprints_of(corpus)
    is_new = ~(np.isin(as_numbers(corpus.content_keys()), voices.digests) | shares_audio(prints, voices.footprints))
    if not is_new.any():
        raise WavesmithError(f"{corpus.source}: holds only audio that was enrolled. Test on other recordings.")
    warnings = []
    if not is_new.all():
        left_out = f"{(~is_new).sum():,} clips are themselves enrolled, or overlap those that are, and were left out."
        warnings.append(Notice("enrolled", left_out))
    if count := shares_recording(prints[is_new], voices.footprints).sum():
        shared = f"{count:,} clips are from recordings that people were enrolled from, so the figures flatter it."
        warnings.append(Notice(LEAK, shared))
    elif not voices.footprints[:, 0].all() and any(recording.is_segment for recording in corpus.recordings):
        unknown = "Some enrolled clips have no recorded source, so these segments may overlap them. Enrol them again."
        warnings.append(Notice("no_source", unknown))
    return corpus.select(np.flatnonzero(is_new)), warnings


def open_set_figures(
    speakers: np.ndarray, is_enrolled: np.ndarray, is_nearest: np.ndarray, is_accepted: np.ndarray
) -> OpenSetFigures:
    """One entry a clip. `is_nearest` says that its own speaker scored highest."""

    def share(outcome: np.ndarray, among: np.ndarray) -> float | None:
        return float(outcome[among].mean()) if among.any() else None

    def interval(outcome: np.ndarray, among: np.ndarray) -> list[float] | None:
        return share_interval(outcome[among], speakers[among]) if among.any() else None

    return OpenSetFigures(
        named=share(is_accepted & is_nearest, is_enrolled),
        named_interval=interval(is_accepted & is_nearest, is_enrolled),
        misnamed=share(is_accepted & ~is_nearest, is_enrolled),
        missed=share(~is_accepted, is_enrolled),
        accuracy=share(is_nearest, is_enrolled),
        false_accept_rate=share(is_accepted, ~is_enrolled),
        false_accept_interval=interval(is_accepted, ~is_enrolled),
        enrolled_clips=int(is_enrolled.sum()),
        enrolled_speakers=len(set(speakers[is_enrolled])),
        stranger_clips=int((~is_enrolled).sum()),
        strangers=len(set(speakers[~is_enrolled])),
    )
