"""Where each enrolled person speaks: those turns of a diarization that have a name."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wavesmith.apps.diarization.results import Diarization
from wavesmith.audio.clips import Clip
from wavesmith.errors import AudioError
from wavesmith.inference.audio_work import AudioWork
from wavesmith.inference.pipeline import Method
from wavesmith.inference.work import as_json
from wavesmith.timed import Annotation


class NamedTurns(Method[list[Annotation]]):
    def __init__(self, diarizer: Method[Diarization]) -> None:
        self.diarizer = diarizer
        self.runtime = diarizer.runtime
        self.rate = diarizer.rate

    def attempt(self, clips: Iterable[Clip]) -> Iterator[tuple[Clip, list[Annotation] | AudioError]]:
        for clip, found in self.diarizer.attempt(clips):
            yield clip, found if isinstance(found, AudioError) else _named_turns(found)


def segment_work(work: AudioWork[Diarization]) -> AudioWork[list[Annotation]]:
    settings = {"segments": work.settings}
    return AudioWork(work.card, NamedTurns(work.method), as_json(list[Annotation]), settings, work.notices, True)


def _named_turns(found: Diarization) -> list[Annotation]:
    scores = {speaker.name: speaker.score for speaker in found.speakers if speaker.name}
    return [replace(turn, score=scores[turn.name], origin="identify") for turn in found.turns if turn.name in scores]
