"""Filling an index with each recording's speakers, and erasing those whom the user has removed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from wavesmith.apps.diarization.diarizer import Diarizer, Voice
from wavesmith.apps.diarization.frames import FRAMES_A_SECOND, Frames
from wavesmith.apps.index.editor import Editor
from wavesmith.apps.index.indexer import Indexer
from wavesmith.apps.index.records import AS_INDEXED, Indexed
from wavesmith.apps.index.snapshot import read_index
from wavesmith.apps.recurring.profiles import profile_of
from wavesmith.apps.recurring.records import Appearance, appearances_in, as_details
from wavesmith.apps.recurring.tables import carry_over, create_tables, forget_departed, people_locked
from wavesmith.audio.clips import Clip
from wavesmith.errors import AudioError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.options import DiarizeOptions, SpeakerCountOptions
from wavesmith.inference.pipeline import Method
from wavesmith.options import only
from wavesmith.tasks.speaker.model import SpeakerModel

_CLIP_FRAMES = 1000


def voice_indexer(model: SpeakerModel, options: DiarizeOptions) -> Indexer:
    diarizer = Diarizer(model, options)
    settings = only(SpeakerCountOptions, options) | {
        "channels": diarizer.channels,
        "segmentation": diarizer.segmentation and diarizer.segmentation._saved.fingerprint,
    }
    work = AudioWork(model._saved.card, _Profiler(diarizer), AS_INDEXED, settings, takes_silence=True)
    return Indexer("voices", "voices", model._saved, work, _finish)


@dataclass
class _Profiler(Method[Indexed]):
    diarizer: Diarizer

    def __post_init__(self) -> None:
        self.runtime = self.diarizer.runtime
        self.rate = self.diarizer.rate

    def attempt(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, Indexed | AudioError]]:
        for clip in clips:
            try:
                result: Indexed | AudioError = self._indexed(clip)
            except AudioError as error:
                result = error
            yield clip, result

    def _indexed(self, clip: Clip) -> Indexed:
        found, voices, stranger = self.diarizer.with_voices(clip)
        if not voices:  # Every array of an index has the model's size, even one with no rows.
            size = self.runtime(np.zeros((1, self.rate), np.float32), np.array([self.rate])).shape[1]
            return Indexed(found.start, found.end, np.empty((0, size), np.float16), [])
        appearances = []
        vectors = []
        for number, (voice, speaker) in enumerate(zip(voices, found.speakers, strict=True)):
            vector, windows = profile_of(voice.vectors, voice.weights)
            turns = [[turn.start, turn.end] for turn in found.turns if turn.label == speaker.label]
            typical = [round(clip.start + frame / FRAMES_A_SECOND, 3) for frame in _typical_clip(voice)]
            appearances.append(Appearance(number, speaker.channel, windows, stranger, typical, turns))
            vectors.append(vector)
        return Indexed(found.start, found.end, np.array(vectors, np.float16), as_details(appearances))


def _typical_clip(voice: Voice) -> Frames:
    """Of the turn that holds the most of what is surely this voice."""
    spans = np.array(voice.spans)
    typical = np.array(voice.typical or voice.spans)
    shared = (np.minimum(spans[:, 1:], typical[:, 1]) - np.maximum(spans[:, :1], typical[:, 0])).clip(min=0)
    best = shared.sum(1).argmax()
    first, end = spans[best].tolist()
    first = max(first, min(int(typical[shared[best].argmax(), 0]), end - _CLIP_FRAMES))
    return first, min(end, first + _CLIP_FRAMES)


def _finish(editor: Editor) -> None:
    with people_locked(editor.folder):
        with editor.transaction():
            create_tables(editor.table)
            carry_over(editor.table)
            forget_departed(editor.table)
        erase_removed(editor)


def erase_removed(editor: Editor) -> None:
    """Take the vectors and turns of removed appearances out of the index, and off the disk."""
    query = """SELECT recording, group_concat(speaker) FROM links JOIN recordings ON number = recording
        WHERE person IS NULL GROUP BY recording"""
    if removed := editor.table.execute(query).fetchall():
        with read_index(editor.folder.path) as snapshot, editor.transaction():
            for number, speakers in removed:
                entry = snapshot.entry(number)
                own = appearances_in(snapshot.details(entry))
                rows = [row for row, appearance in enumerate(own) if str(appearance.speaker) not in speakers.split(",")]
                if len(rows) < len(own):
                    details = as_details([own[row] for row in rows])
                    editor.replace(number, Indexed(entry.start, entry.end, snapshot.vectors(entry)[rows], details))
        editor.scrub()
