"""Choosing each chunk's distortions while a batch is prepared, and applying them on the device."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wavesmith.audio import synthetic
from wavesmith.audio.decode import AUDIO_SUFFIXES, SAMPLE_RATE, read_audio
from wavesmith.augment import effects
from wavesmith.augment.distortion_settings import Distortions, Filtering
from wavesmith.augment.effects import SPEED_STEPS
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.recording import ReadOptions
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError


def _mix_in(waveforms: Tensor, sounds: Tensor, snr_db: Tensor) -> Tensor:
    return effects.at_level_of(effects.add_noise(waveforms, sounds, snr_db), waveforms)


def _overlap(waveforms: Tensor, speech: Tensor, taps: Tensor, delays: Tensor, snr_db: Tensor) -> Tensor:
    return _mix_in(waveforms, effects.apply_filters(speech, taps, delays), snr_db)


_EFFECTS: dict[str, Callable[..., Tensor]] = {
    "reverb": effects.apply_filters,
    "overlap": _overlap,
    "noise": _mix_in,
    "speed": effects.change_speeds,
    "resample": effects.downsample,
    "clip": effects.clip_peaks,
    "codec": effects.simulate_codec,
    "chop": effects.drop_loud_spans,
    "band_drop": effects.apply_filters,
    "narrowband": effects.apply_filters,
}
_LONGEST_IMPULSE = 24_000
"""In samples, as PASE+ cuts its RIRs."""
_ROOM_SAMPLES = 8192
_FILTER_TAPS = 129
_NUMBER_SUFFIXES = frozenset({".npy", ".mat", ".imp", ".txt"})

Arguments = dict[str, np.ndarray | float]


class Distorter:
    """One corpus's distortions."""

    def __init__(self, settings: Distortions, speech: Corpus) -> None:
        self.settings = settings
        overlap = settings.overlap
        self.speech = load_corpus(overlap.source, ReadOptions(root=overlap.root)) if overlap.source else speech
        self.noises = [load_corpus(source) for source in settings.noise.sources]
        self.filters = {
            name: _read_filters(distortion) for name, distortion in settings if isinstance(distortion, Filtering)
        }

    @cached_property
    def is_active(self) -> bool:
        return any(distortion.chance for _, distortion in self.settings)

    @property
    def fingerprint(self) -> str:
        filters = [digest(taps.tobytes()) for bank in self.filters.values() for taps in bank]
        corpora = [*self.noises, *([self.speech] if self.settings.overlap.source else [])]
        return digest(ascii(([corpus.fingerprint for corpus in corpora], filters)).encode())

    def arguments(self, name: str, length: int, random: np.random.Generator) -> Arguments:
        """For the effect of this name, on one chunk."""
        distortion = getattr(self.settings, name)
        match name:
            case "overlap":
                speech = _crop(self.speech, length, random)
                speech[: random.integers(int(0.75 * length))] = 0
                room = self.arguments("reverb", length, random) if distortion.reverb else _as_filter(np.ones(1))
                return {"speech": speech, **room, "snr_db": random.choice(distortion.snr_db)}
            case "noise":
                source = self.noises[random.integers(len(self.noises))] if self.noises else None
                sounds = _crop(source, length, random) if source else synthetic.noise(length, random)
                return {"sounds": sounds, "snr_db": random.choice(distortion.snr_db)}
            case "speed":
                return {"steps": round(SPEED_STEPS * random.uniform(*sorted(distortion.range)))}
            case "resample" | "clip":
                return {"factors": random.choice(distortion.factors)}
            case "chop":
                mean, deviation = random.choice(distortion.seconds, random.integers(1, distortion.most + 1)).T
                return {"widths": SAMPLE_RATE * random.normal(mean, deviation).clip(min=0.005)}
            case "codec":
                return {}
        bank = self.filters[name]
        return _as_filter(bank[random.integers(len(bank))] if bank else _generated_filter(name, random))


def draw_distortions(rows: Sequence[Distorter], length: int, random: np.random.Generator) -> dict[str, Tensor]:
    """For `distort`: under keys such as "noise.snr_db", what each effect needs for the rows that get it."""
    drawn = defaultdict(list)
    for row, distorter in enumerate(rows):
        for name, distortion in distorter.settings:
            if random.random() < distortion.chance:
                for key, value in {"rows": row, **distorter.arguments(name, length, random)}.items():
                    drawn[f"{name}.{key}"].append(value)
    return {key: _stacked(values) for key, values in drawn.items()}


def distort(waveforms: Tensor, drawn: dict[str, Tensor]) -> Tensor:
    for name, effect in _EFFECTS.items():
        if arguments := {key.partition(".")[2]: value for key, value in drawn.items() if key.startswith(f"{name}.")}:
            rows = arguments.pop("rows")
            waveforms = waveforms.index_copy(0, rows, effect(waveforms[rows], **arguments))
    return waveforms


def _stacked(values: list[np.ndarray | float]) -> Tensor:
    if not np.ndim(values[0]):
        return torch.tensor(values, dtype=torch.int64 if isinstance(values[0], int) else torch.float32)
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(row, dtype=torch.float32) for row in values], batch_first=True)


def _crop(corpus: Corpus, length: int, random: np.random.Generator) -> np.ndarray:
    return corpus.random_crops(random.integers(len(corpus), size=1), length, random)[0]


def _as_filter(taps: np.ndarray) -> Arguments:
    return {"taps": taps, "delays": int(np.abs(taps).argmax())}


def _generated_filter(name: str, random: np.random.Generator) -> np.ndarray:
    if name == "reverb":
        return synthetic.room(_ROOM_SAMPLES, random)
    places = np.arange(_FILTER_TAPS) - _FILTER_TAPS // 2

    def below(hertz: float) -> np.ndarray:
        return 2 * hertz / SAMPLE_RATE * np.sinc(2 * hertz / SAMPLE_RATE * places) * np.hamming(_FILTER_TAPS)

    if name == "narrowband":
        return below(random.uniform(3000, 4000)) - below(random.uniform(0, 300))
    low = random.uniform(0, 6500)
    return (places == 0) - below(low + random.uniform(400, 1500)) + below(low)


def _read_filters(settings: Filtering) -> list[np.ndarray]:
    if settings.folder is None:
        return []
    folder = Path(settings.folder)
    suffixes = AUDIO_SUFFIXES | _NUMBER_SUFFIXES
    paths = [folder / name for name in settings.files]
    paths = paths or sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes)
    if not paths:
        raise WavesmithError(f"{folder}: holds no impulse responses.")
    return [_read_filter(path) for path in paths]


def _read_filter(path: Path) -> np.ndarray:
    from scipy.io import loadmat, matlab

    try:
        match path.suffix.lower():
            case ".npy":
                values = np.load(path)
            case ".mat":
                values = max((v for v in loadmat(str(path)).values() if isinstance(v, np.ndarray)), key=np.size)
            case ".imp" | ".txt":
                values = np.loadtxt(path, encoding="utf-8-sig")
            case _:
                values = read_audio(path)
        taps = np.asarray(values, np.float32).squeeze()
    except (OSError, ValueError, TypeError, EOFError, matlab.MatReadError) as error:
        raise WavesmithError(f"{path}: cannot be read as an impulse response: {error}") from error
    if taps.ndim != 1 or not np.isfinite(taps).all() or not taps[:_LONGEST_IMPULSE].any():
        raise WavesmithError(f"{path}: is no impulse response: expected one row of numbers that are not all 0.")
    return taps[:_LONGEST_IMPULSE]
