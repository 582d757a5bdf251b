"""One raw read, whatever file it came from."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import numpy as np

from wavesmith.tasks.basecaller.reads.chemistry import Chemistry

MAX_SAMPLES = 200_000_000
_MOST_CURRENT_PA = 1e9


@dataclass(frozen=True)
class Read:
    id: str
    raw: np.ndarray
    offset: float
    step: float
    """pA for each raw unit."""
    sample_rate: float
    file: str
    run: Mapping[str, Any]
    """The run's attributes, under MinKNOW's names."""
    channel: int = 0
    mux: int = 0
    number: int = 0
    start_sample: int = 0
    end_reason: str = "unknown"
    pore_type: str = "not_set"
    minknow_events: int = 0
    open_pore_level: float = math.nan
    """In pA. Only recent runs record it."""
    expected_open_pore_level: float = math.nan
    """The usual one on its flow cell, which only the latest runs record."""

    def checked(self) -> Self:
        if not 0 < len(self.raw) <= MAX_SAMPLES:
            raise ValueError(f"it has {len(self.raw):,} samples, and the limits are 1 and {MAX_SAMPLES:,}")
        reach = (2**15 + abs(self.offset)) * self.step + abs(self.drift)
        if not (self.step > 0 and reach < _MOST_CURRENT_PA and 0 < self.sample_rate < math.inf):
            raise ValueError("its calibration or sample rate is not a usable number")
        return self

    @property
    def checksum(self) -> int:
        """Of the signal, which is the same in every format."""
        return zlib.crc32(self.raw.tobytes())

    @property
    def current(self) -> np.ndarray:
        """In pA, less the pore's drift."""
        return (self.raw.astype(np.float32) + np.float32(self.offset - self.drift / self.step)) * np.float32(self.step)

    @property
    def drift(self) -> float:
        """How many pA the empty pore lay above its flow cell's usual level. Fixed scaling would not take that out."""
        if not 0 < self.open_pore_level < math.inf:
            return 0.0
        usual = self.expected_open_pore_level if self.expected_open_pore_level > 0 else self.chemistry.open_pore_level
        return self.open_pore_level - usual if usual else 0.0

    @property
    def was_cut_off(self) -> bool:
        """By a switch to another pore, which often follows a blockage."""
        return self.end_reason in ("mux_change", "unblock_mux_change")

    @property
    def run_id(self) -> str:
        return str(self.run.get("run_id") or "unknown")

    @property
    def chemistry(self) -> Chemistry:
        return Chemistry.of_run(self.run, self.sample_rate)

    @property
    def start_time(self) -> str | None:
        return self.run_time("exp_start_time", self.start_sample / self.sample_rate)

    def run_time(self, attribute: str, seconds_later: float = 0.0) -> str | None:
        """One of the run's times, in UTC, which a time without a zone is taken to be."""
        stated = str(self.run.get(attribute))
        try:  # the earliest files count seconds
            time = datetime.fromtimestamp(int(stated), UTC) if stated.isdigit() else datetime.fromisoformat(stated)
            time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
            return (time + timedelta(seconds=seconds_later)).isoformat(timespec="milliseconds")
        except (ValueError, OverflowError, OSError):
            return None
