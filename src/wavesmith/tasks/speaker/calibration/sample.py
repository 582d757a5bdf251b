"""The recordings that a calibration is fitted to: each whole, and cut short."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from wavesmith.audio.arrays import at_16_khz
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import tracked
from wavesmith.data.corpus import Corpus
from wavesmith.host import usable_cores
from wavesmith.inference.vad import speech_segments
from wavesmith.tasks.speaker.calibration.acoustics import measure
from wavesmith.tasks.speaker.calibration.calibrated import LONGEST_CROP_SECONDS
from wavesmith.tasks.speaker.trials import Trials
from wavesmith.timed import Annotation

_SHORTEST_CROP_SECONDS = 0.6
_LEAST_SPEECH_SECONDS = 0.1


@dataclass(frozen=True)
class Sample:
    """Its items are the clips, and then a crop of each."""

    crops: Corpus
    speakers: np.ndarray
    """A number for each item."""
    seconds: np.ndarray
    """Of speech."""
    acoustics: np.ndarray
    pairs: np.ndarray
    """Each trial three times: of two clips, of a crop and a clip, and of two crops."""
    is_target: np.ndarray

    @classmethod
    def of(cls, clips: Corpus, trials: Trials) -> "Sample":
        random = np.random.default_rng(0)
        count = len(clips)
        seconds = np.empty(2 * count)
        acoustics = {}
        files = []
        for row, (file, speech) in enumerate(zip(clips.files, _speech_of_each(clips), strict=True)):
            samples = at_16_khz(clips.samples(row), clips.rate)
            first, end = _crop(speech, random)
            for item, (start, stop) in ((row, (0, len(samples))), (count + row, (first, end))):
                spans = speech.clip(start / SAMPLE_RATE, stop / SAMPLE_RATE) - start / SAMPLE_RATE
                seconds[item] = max(np.diff(spans).sum(), _LEAST_SPEECH_SECONDS)
                acoustics[item] = measure(samples[start:stop], [Annotation(*span) for span in spans])
            first, end = (min(place * clips.rate // SAMPLE_RATE, file.length) for place in (first, end))
            files.append(file._replace(offset=file.offset + first, length=end - first))
        speakers = np.unique([recording.speaker for recording in clips.recordings], return_inverse=True)[1]
        return cls(
            replace(clips, files=files),
            np.tile(speakers, 2),
            seconds,
            np.array([acoustics[item] for item in range(2 * count)]),
            np.concatenate([trials.pairs + shift for shift in np.array([(0, 0), (count, 0), (count, count)])]),
            np.tile(trials.is_target, 3),
        )

    @property
    def is_whole(self) -> np.ndarray:
        """For each trial, whether neither side is a crop."""
        return self.pairs[:, 0] < len(self.crops)


def _speech_of_each(clips: Corpus) -> list[np.ndarray]:
    """Starts and ends, in seconds. Training waits for this, so it takes every core."""

    def find(row: int) -> np.ndarray:
        samples = at_16_khz(clips.samples(row), clips.rate)
        return np.array(list(map(tuple, speech_segments([samples]))) or [(0, len(samples) / SAMPLE_RATE)])

    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(tracked(pool.map(find, range(len(clips))), "Finding speech", len(clips)))


def _crop(speech: np.ndarray, random: np.random.Generator) -> tuple[int, int]:
    """It starts in speech, where it can."""
    first, last = (round(seconds * SAMPLE_RATE) for seconds in (speech[0, 0], speech[-1, 1]))
    longest = np.clip((last - first) / SAMPLE_RATE / 2, _SHORTEST_CROP_SECONDS, LONGEST_CROP_SECONDS)
    length = round(SAMPLE_RATE * _SHORTEST_CROP_SECONDS * (longest / _SHORTEST_CROP_SECONDS) ** random.random())
    start, end = random.choice(speech, p=np.diff(speech)[:, 0] / np.diff(speech).sum())
    chosen = round(SAMPLE_RATE * random.uniform(start, max(start, end - length / SAMPLE_RATE)))
    chosen = max(0, min(chosen, last - length))
    return chosen, min(chosen + length, last)
