"""The [background] table, and the sounds that it stands for: generated ones, and the user's own."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from wavesmith.audio.backgrounds import KINDS, generate
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError
from wavesmith.settings import Section

_SOUNDS = 1024
_MOST_SAMPLES = 2**25
"""Of all the generated sounds together, since they are kept in memory."""
_LEVEL_SPREAD_DB = 10
_LEVEL_CLIPS = 200
_PIECES = 2048
_PIECE_SECONDS = 0.3
_PAUSES = 0.15
_PLACES_TRIED = 4


class BackgroundSettings(Section):
    generated: bool = False
    """Learn from generated noise, clicks, rain, tones, hum, and music-like and speech-like sound that they are none of
    the labels."""
    data: tuple[str, ...] = ()
    """Your own recordings of sound that is none of the labels."""

    @property
    def is_used(self) -> bool:
        return self.generated or bool(self.data)


class Backgrounds:
    """Stretches of `length` samples that hold none of the labels, at the rate and the levels of the training audio."""

    def __init__(self, settings: BackgroundSettings, training: Corpus, length: int, seed: int = 0) -> None:
        self.training = training
        self.length = length
        self.seed = seed
        self.own = [_load(source, training) for source in settings.data]
        for corpus in self.own:
            _refuse_shared(corpus, training)
        count = int(np.clip(_MOST_SAMPLES // length, 4 * len(KINDS), _SOUNDS))
        self.numbers = np.arange(count if settings.generated else 0)
        """Those of the generated sounds that `draw` uses."""
        self._made: dict[int, np.ndarray] = {}
        self._pieces: dict[int, np.ndarray] = {}
        self._longest_piece = max(8, min(length // 3, round(_PIECE_SECONDS * (training.rate * SAMPLE_RATE) ** 0.5)))
        self._fade = self._longest_piece // 12 + 1

    def __bool__(self) -> bool:
        return bool(self.own or len(self.numbers))

    @property
    def inputs(self) -> dict[str, str]:
        """Fingerprints, which a resumed run must match."""
        return {"background recordings": "+".join(corpus.fingerprint for corpus in self.own)} if self.own else {}

    def generated(self, number: int) -> np.ndarray:
        """The same sound for the same number and seed, with a root mean square of 1. The kinds take turns."""
        if number not in self._made:
            random = np.random.default_rng([self.seed, number])
            self._made[number] = generate(kind_of(number), self.length, self.training.rate, random)
        return self._made[number]

    def leave_out(self, numbers: Iterable[int]) -> None:
        """Stop drawing these generated sounds, as for those that resemble one of the labels."""
        self.numbers = np.setdiff1d(self.numbers, list(numbers))

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, length). Where there are both, half are the user's own and half are generated."""
        own = 0
        if self.own:
            own = int(random.binomial(count, 0.5)) if len(self.numbers) else count
        made = self.at_usual_levels(random.choice(self.numbers, count - own), random)
        return np.concatenate([self.draw_own(own, random), made])

    def draw_own(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, length), as they were recorded. Long recordings count for more, but do not crowd out short ones."""
        crops = np.empty((count, self.length), np.float32)
        for crop in crops:
            corpus = self.own[random.integers(len(self.own))]
            weights = np.sqrt(corpus.lengths)
            row = random.choice(len(corpus), 1, p=weights / weights.sum())
            crop[:] = corpus.random_crops(row, self.length, random)[0]
        return crops

    def at_usual_levels(self, numbers: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(len(numbers), length): these generated sounds, each about as loud as some training clip."""
        sounds = np.empty((len(numbers), self.length), np.float32)
        for sound, number in zip(sounds, numbers.tolist(), strict=True):
            level = random.choice(self._levels) * 10 ** (random.normal(0, _LEVEL_SPREAD_DB) / 20)
            samples = self.generated(number)
            sound[:] = samples * min(level, max(self._levels.max(), 1 / np.abs(samples).max()))
        return sounds

    def spliced(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, length): short pieces of many training clips in a row, half of them reversed.

        They have the voices and the microphones of the training audio, so only their content sets them apart.
        """
        longest = self._longest_piece
        sounds = np.zeros((count, self.length + 2 * longest), np.float32)
        for sound in sounds:
            place = int(random.integers(longest))
            while place < self.length + longest:
                piece = self._piece(int(random.integers(_PIECES)))
                direction = -1 if random.random() < 0.5 else 1
                sound[place : place + len(piece)] += piece[::direction] * random.lognormal(0, 0.4)
                pause = int(random.integers(2 * longest)) if random.random() < _PAUSES else 0
                place += len(piece) - self._fade + pause
        sounds = sounds[:, longest : longest + self.length]
        # Digital silence in the pauses would give them away.
        hiss = random.standard_normal(self.length, np.float32)
        sounds += hiss * (10 ** random.uniform(-3.5, -1.5, (count, 1))).astype(np.float32)
        return sounds * random.choice(self._levels, (count, 1))

    def _piece(self, number: int) -> np.ndarray:
        """A loud stretch of a training clip, at unit level and faded. The same for the same number and seed."""
        if number not in self._pieces:
            random = np.random.default_rng([self.seed, number, _PIECES])
            size = int(random.integers(self._longest_piece // 3, self._longest_piece))
            row = random.integers(len(self.training), size=1)
            crop = self.training.random_crops(row, max(self.length, size), random)[0].astype(np.float32)
            places = random.integers(len(crop) - size + 1, size=_PLACES_TRIED)
            piece = max((crop[place : place + size] for place in places), key=lambda piece: piece @ piece)
            from_ends = np.minimum(np.arange(size), np.arange(size)[::-1]).astype(np.float32)
            self._pieces[number] = piece / (piece.std() + 1e-9) * (from_ends / self._fade).clip(max=1)
        return self._pieces[number]

    @cached_property
    def _levels(self) -> np.ndarray:
        rows = np.linspace(0, len(self.training) - 1, _LEVEL_CLIPS).astype(int)
        crops = self.training.random_crops(rows, self.length, np.random.default_rng(0))
        return crops.astype(np.float32).std(1)


def kind_of(number: int) -> str:
    return list(KINDS)[number % len(KINDS)]


def _load(source: str, training: Corpus) -> Corpus:
    """Any labels and groups that the recordings have are not used."""
    scale = training.recordings[0].scale
    corpus = load_corpus(source, ReadOptions(sample_rate=training.rate, labels="as_written", sensor_scale=scale))
    return replace(corpus, recordings=[recording._replace(speaker="") for recording in corpus.recordings])


def _refuse_shared(background: Corpus, training: Corpus) -> None:
    labelled = set(training.content_keys())
    for recording, key in zip(background.recordings, background.content_keys(), strict=True):
        if key in labelled:
            raise WavesmithError(
                f"--background {background.source}: {recording.id} is also in the training data. "
                "Background recordings must hold none of the labels, so keep them outside DATA."
            )
