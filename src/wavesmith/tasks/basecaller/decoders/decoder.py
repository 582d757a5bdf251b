"""From a network's scores to bases with qualities."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from wavesmith.errors import WavesmithError
from wavesmith.settings import Section
from wavesmith.tasks.basecaller.decoders import crf_paths, ctc_paths
from wavesmith.tasks.basecaller.kernels import in_parallel
from wavesmith.tasks.basecaller.sequences.local_alignment import UNALIGNED, accuracy

METHODS = ("greedy", "viterbi", "beam")
_HIGHEST_QUALITY = 50


class CallingSettings(Section):
    chunk: int = Field(4000, ge=100, le=100_000)
    """Samples that the network sees at once."""
    overlap: NonNegativeInt = 500
    """Samples that neighbouring chunks share."""
    decoder: Literal["greedy", "viterbi", "beam"] = "beam"
    """How scores become bases, unless --decoder is given: greedy, viterbi or beam."""
    stay_penalty: float = Field(0.0, ge=-5, le=5)
    """Taken from a CRF's score for staying in a state, before decoding. A weak model skips more bases than it adds,
    and this evens them out."""
    qualities: Literal["path", "dorado"] = "path"
    """How a CRF's doubt of a base is measured, before calibration: along its path, or as Dorado does. Only the
    second's calibration holds in Dorado and Bonito."""
    int8: bool = False
    """Whether a serial encoder's LSTMs call in eight bits, on a CPU with AVX2. Training is never in eight bits."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if 2 * self.overlap > self.chunk:
            raise ValueError("overlap must be at most half of chunk")
        return self


class Bases(NamedTuple):
    numbers: np.ndarray
    """A, C, G and T as 1 to 4, in signal order."""
    raw_qualities: np.ndarray
    """The network's own doubt on the Phred scale, before calibration."""
    moves: np.ndarray


@dataclass(frozen=True)
class Decoder:
    """A CRF is decoded chunk by chunk, as its scores are large. CTC's are joined first, which leaves no seams."""

    state_length: int
    """0 for CTC."""
    method: str
    as_dorado: bool = False
    """Whether qualities are measured as Dorado's are."""
    stay_penalty: float = 0.0

    @classmethod
    def of(cls, settings: dict[str, Any], method: str | None = None) -> "Decoder":
        if method not in (None, *METHODS):
            raise WavesmithError(f"The decoder must be one of {', '.join(METHODS)}.")
        calling = settings["calling"]
        as_dorado = calling.get("qualities") == "dorado"
        state_length = settings["head"].get("state_length", 0)
        return cls(state_length, method or calling["decoder"], as_dorado, calling.get("stay_penalty", 0.0))

    @property
    def penalties(self) -> np.ndarray:
        """For each of a CRF frame's scores, of which the stays come first."""
        return np.repeat(np.array([self.stay_penalty, 0, 0, 0, 0], np.float32), 4**self.state_length)

    def frames(self, scores: np.ndarray) -> list[np.ndarray]:
        """For each chunk of a batch, the frames to be stitched."""
        require_finite(scores[:, :, -1])
        if not self.state_length:
            return list(scores)
        if self.stay_penalty:
            scores = scores - self.penalties
        return in_parallel(lambda chunk: crf_paths.decode(chunk, self.method, self.as_dorado), scores)

    def bases(self, frames: np.ndarray) -> Bases:
        emitted, confidence = (frames if self.state_length else ctc_paths.decode(frames, self.method)).T
        starts = np.flatnonzero(emitted)
        if not len(starts):
            return Bases(np.empty(0, np.uint8), np.empty(0), emitted > 0)
        doubt = 1 - np.add.reduceat(confidence, starts) / np.diff(starts, append=len(frames))
        if self.state_length and not self.as_dorado:  # a base is part of its state, and of those that follow
            doubt = np.convolve(
                np.pad(doubt, (0, self.state_length - 1), "edge"),
                np.full(self.state_length, 1 / self.state_length),
                "valid",
            )
        return Bases(emitted[starts].astype(np.uint8), -10 * np.log10(doubt.clip(1e-5, 1)), emitted > 0)

    def judge(self, scores: np.ndarray, labels: np.ndarray) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """For each chunk: its accuracy, and for its aligned bases their raw qualities and whether they are wrong."""

        def one(pair: tuple[np.ndarray, np.ndarray]) -> tuple[float, np.ndarray, np.ndarray]:
            bases = self.bases(pair[0])
            label = pair[1]
            # A path starts in its first state, and emits only the bases after that.
            share, wrong = accuracy(bases.numbers, label[label > 0][self.state_length :])
            return share, bases.raw_qualities[wrong != UNALIGNED], wrong[wrong != UNALIGNED]

        return in_parallel(one, zip(self.frames(scores), labels, strict=True))


def require_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise WavesmithError("The model gives scores that are not finite. It has diverged, or its file is damaged.")


def calibrated(raw_qualities: np.ndarray, thresholds: dict[str, float]) -> np.ndarray:
    return (thresholds["quality_scale"] * raw_qualities + thresholds["quality_bias"]).clip(1, _HIGHEST_QUALITY)


def quality_bands(raw_qualities: np.ndarray, wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean raw quality and the error rate of each tenth of the bases, if there are enough."""
    bands = np.array_split(np.argsort(raw_qualities), 10) if len(wrong) >= 100 else []
    errors = np.array([(wrong[band].sum() + 0.5) / (len(band) + 1) for band in bands])
    return np.array([raw_qualities[band].mean() for band in bands]), errors


def fit_qualities(raw_qualities: np.ndarray, wrong: np.ndarray) -> dict[str, float]:
    """The line that best turns raw qualities into true Phred scores, fitted to ten bands of them."""
    centres, errors = quality_bands(raw_qualities, wrong)
    if not len(centres):
        return {"quality_scale": 0.0, "quality_bias": 1.0}
    weights = np.sqrt(errors)  # a band's rate is as certain as its errors are many
    line, *_ = np.linalg.lstsq(np.stack([centres * weights, weights], 1), -10 * np.log10(errors) * weights)
    return {"quality_scale": float(line[0]), "quality_bias": float(line[1])}
