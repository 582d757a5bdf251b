"""Drawing a batch's noise, rooms and channels while it is prepared. `augment_waveforms` applies them on the device."""

import copy
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wavesmith.audio import synthetic
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.augment import varied
from wavesmith.augment.effects import rms
from wavesmith.augment.pipeline import COPIES
from wavesmith.augment.settings import AugmentSettings
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.recording import ReadOptions

_GENERATORS = {"plain": (synthetic.noise, 48, synthetic.room, 4096), "varied": (varied.noise, 96, varied.room, 8192)}
"""What makes a noise, and how many are made; what makes a room, and its length in samples."""
_NOISE_SECONDS = 4
_GENERATED_ROOMS = 256
_LONGEST_IMPULSE_SECONDS = 1
_BABBLE_VOICES = 4
# Each is the least and the most, for the lower edge and for the upper.
_TELEPHONE_EDGES_HZ = ((150, 3000), (450, 4000))
_BANDPASS_EDGES_HZ = ((30, 2500), (600, 8000))
_FILTER_ORDERS = ((1.5, 3), (8, 30))
_CODEC_SNR_DB = (8, 25)


class Augmenter:
    def __init__(self, settings: AugmentSettings, training: Corpus) -> None:
        self.settings = settings
        self.training = training
        options = ReadOptions(sample_rate=training.rate)
        self.noises = load_corpus(settings.noise_folder, options) if settings.noise_folder else None
        self.impulses = (
            load_corpus(settings.impulse_folder, options, min_seconds=0) if settings.impulse_folder else None
        )

    @property
    def inputs(self) -> dict[str, str]:
        corpora = {"noise recordings": self.noises, "impulse responses": self.impulses}
        return {name: corpus.fingerprint for name, corpus in corpora.items() if corpus}

    def draw(self, clips: int, length: int, random: np.random.Generator) -> dict[str, Tensor]:
        """Keyword arguments for `augment_waveforms`, for a batch of (clips, length)."""
        if self.settings.copies:
            noise_rows = np.arange(2 * clips)
            reverb_rows = np.arange(2 * clips)
        else:
            noise_rows = np.flatnonzero(random.random(clips) < self.settings.noise)
            reverb_rows = np.flatnonzero(random.random(clips) < self.settings.reverb)
        low, high = sorted(self.settings.snr_db)
        sounds = {
            "noise_rows": noise_rows,
            "snr_db": random.uniform(low, high, (len(noise_rows), 1)).astype(np.float32),
            "noises": self._draw_noises(len(noise_rows), length, random),
            "reverb_rows": reverb_rows,
            "impulses": self._draw_impulses(len(reverb_rows), random),
        }
        rows = np.arange(clips, COPIES * clips) if self.settings.copies else np.arange(clips)
        sounds |= self._draw_bands(rows, random) | self._draw_codecs(rows, random)
        return {name: torch.from_numpy(array) for name, array in sounds.items()}

    def _draw_bands(self, rows: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
        settings = self.settings
        if not (settings.telephone or settings.bandpass):  # runs from before these settings keep their random numbers
            return {}
        lots = random.random(len(rows))
        chosen = lots < settings.telephone + settings.bandpass
        count = int(chosen.sum())
        telephone, other = (_log_uniform(edges, count, random) for edges in (_TELEPHONE_EDGES_HZ, _BANDPASS_EDGES_HZ))
        edges = np.where(lots[chosen, None] < settings.telephone, telephone, other)
        edges *= SAMPLE_RATE / self.training.rate  # the filter takes its input for 16 kHz
        orders = _log_uniform(_FILTER_ORDERS, count, random)
        return {"band_rows": rows[chosen], "band_edges_hz": edges, "band_orders": orders} if count else {}

    def _draw_codecs(self, rows: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
        if not self.settings.codec:
            return {}
        rows = rows[random.random(len(rows)) < self.settings.codec]
        snr_db = random.uniform(*_CODEC_SNR_DB, len(rows)).astype(np.float32)
        return {"codec_rows": rows, "codec_snr_db": snr_db} if len(rows) else {}

    def _draw_noises(self, count: int, length: int, random: np.random.Generator) -> np.ndarray:
        noises = np.empty((count, length), np.float32)
        for row in noises:
            if random.random() < self.settings.babble:
                voices = _random_crops(self.training, _BABBLE_VOICES, length, random)
                row[:] = (voices / (rms(voices))).sum(0).numpy()
            elif self.noises:
                row[:] = _random_crops(self.noises, 1, length, random)[0].numpy()
            else:
                generated = _generated_noises(self.settings.generated)[0]
                source = generated[random.integers(len(generated))]
                start = random.integers(max(len(source) - length, 0) + 1)
                row[:] = source[start : start + length] if length <= len(source) else np.resize(source, length)
        return noises

    def _draw_impulses(self, count: int, random: np.random.Generator) -> np.ndarray:
        if self.impulses:
            whole = (self.impulses.samples(index) for index in random.integers(len(self.impulses), size=count))
            chosen = [
                impulse[np.abs(impulse).argmax() :][: _LONGEST_IMPULSE_SECONDS * self.training.rate]
                for impulse in whole
            ]
        else:
            numbers = random.integers(_GENERATED_ROOMS, size=count)
            chosen = [_generated_rooms(self.settings.generated)[number] for number in numbers]
        impulses = np.zeros((count, max(map(len, chosen), default=0)), np.float32)
        for row, impulse in zip(impulses, chosen, strict=True):
            row[: len(impulse)] = impulse
        return impulses


@cache
def _generated_noises(kind: str) -> tuple[list[np.ndarray], np.random.Generator]:
    """Made on first use, since that is slow. The generator comes too, because the rooms follow in its stream."""
    random = np.random.default_rng(0)
    noise, count, *_ = _GENERATORS[kind]
    return [noise(_NOISE_SECONDS * SAMPLE_RATE, random).astype(np.float32) for _ in range(count)], random


@cache
def _generated_rooms(kind: str) -> list[np.ndarray]:
    random = copy.deepcopy(_generated_noises(kind)[1])
    *_, room, samples = _GENERATORS[kind]
    return [room(samples, random).astype(np.float32) for _ in range(_GENERATED_ROOMS)]


def _log_uniform(bounds: ArrayLike, count: int, random: np.random.Generator) -> np.ndarray:
    least, most = np.log(bounds)
    return np.exp(random.uniform(least, most, (count, len(least)))).astype(np.float32)


def _random_crops(corpus: Corpus, count: int, length: int, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(corpus.random_crops(random.integers(len(corpus), size=count), length, random)).float()
