"""The stream from raw reads to called ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from wavesmith.console import warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import CARD, SavedModel
from wavesmith.nanopore.calls import Call, CalledRead, as_letters
from wavesmith.nanopore.chunking import Chunking
from wavesmith.nanopore.reads import Read, find_read_files, stream_reads
from wavesmith.nanopore.scaling import USUAL_SAMPLE_RATE, Scaling, SignalSettings, find_scaling
from wavesmith.settings import check
from wavesmith.tasks.basecaller.decoding import CallingSettings, Decoder, calibrated
from wavesmith.tasks.basecaller.scorer import Scorer

_BASES_A_SECOND = {"r9.4.1": 450, "r9.5": 450, "r10.3": 450, "r10.4": 250, "r10.4.1": 400, "rna002": 70, "rna004": 130}
_MOST_PROBLEMS_SHOWN = 20


class Caller:
    """One pass over some reads. It keeps counts, and nothing for each read."""

    def __init__(
        self,
        saved: SavedModel,
        runtime: Runtime,
        *,
        decoder: str | None = None,
        trim: bool = True,
        rna: bool | None = None,
    ) -> None:
        card = saved.card
        if missing := {"calling", "signal", "head"} - card.settings.keys():
            raise WavesmithError(f"{saved.folder / CARD}: is damaged: its settings lack {some_of(sorted(missing))}.")
        calling = check(CallingSettings, card.settings["calling"], saved.folder)
        self.card = card
        self.trim = trim
        self.rna = rna
        self.signal = check(SignalSettings, card.settings["signal"], saved.folder)
        self.decoder = Decoder.of(card.settings, decoder)
        self.chunking = Chunking.rounded(calling.chunk, calling.overlap, card.preprocessing["stride"])
        self.scorer = Scorer(runtime, self.decoder, self.chunking)
        self.counts: Counter[str] = Counter()
        self.warnings: list[str] = []
        if self.decoder.method != calling.decoder:
            self.warn_once(f"Qualities were calibrated for the {calling.decoder} decoder, and may be off.")

    def open(self, sources: Sequence[str | Path], ids: set[str] | None = None) -> Iterator[Read]:
        files = find_read_files(sources)

        def reads() -> Iterator[Read]:
            yield from stream_reads(files, self._report, ids)
            if not self.counts["reads"]:
                cause = "has a listed id" if ids is not None and not self.counts["damaged"] else "can be used"
                raise WavesmithError(f"{', '.join(map(str, sources))}: no read {cause}.")

        return reads()

    def call(self, reads: Iterable[Read]) -> Iterator[CalledRead]:
        """Every read gets a call, which may be empty."""
        for (read, scaling), frames in self.scorer.frames(map(self._scaled, reads)):
            bases = self.decoder.bases(frames)
            qualities = calibrated(bases.raw_qualities, self.card.thresholds)
            mean = -10 * float(np.log10(np.mean(10 ** (qualities / -10)))) if len(qualities) else 0.0
            molecule = self.signal.trained_on.molecule or read.chemistry.molecule
            is_rna = molecule == "rna" if self.rna is None else self.rna
            order = slice(None, None, -1 if is_rna else 1)
            letters = (qualities.round().astype(np.uint8) + 33)[order].tobytes().decode()
            call = Call(read.id, as_letters(bases.numbers[order]), letters, mean)
            yield CalledRead(call, read, scaling, bases.moves, self.chunking.stride, is_rna)

    def warn_once(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            warn(message)

    def _scaled(self, read: Read) -> tuple[tuple[Read, Scaling], np.ndarray]:
        self.counts.update(reads=1, samples=len(read.raw))
        self._check_chemistry(read)
        current = read.current
        start, shift, scale = find_scaling(current, self.signal, self.trim)
        start += (len(current) - start) % self.chunking.stride  # so that the frames end with the read
        return (read, Scaling(start, shift, scale)), (current[start:] - np.float32(shift)) / np.float32(scale)

    def _check_chemistry(self, read: Read) -> None:
        trained = self.signal
        theirs = f"{read.chemistry.name or 'of unknown chemistry'} at {read.sample_rate:,.0f} Hz"
        other_chemistry = trained.chemistry and read.chemistry.name and trained.chemistry != read.chemistry.name
        if other_chemistry or (trained.sample_rate and abs(read.sample_rate / trained.sample_rate - 1) > 0.02):
            rate = f" at {trained.sample_rate:,} Hz" if trained.sample_rate else ""
            self.warn_once(
                f"Some reads are {theirs}, and the model is for {trained.chemistry or 'reads'}{rate}. Expect bad calls."
            )
        elif not trained.chemistry and read.chemistry.name and (pace := self.card.figures.get("samples_a_base")):
            # A training folder does not name its chemistry, but the pace of its bases rules most out.
            paces = {
                name: (trained.sample_rate or USUAL_SAMPLE_RATE) / speed for name, speed in _BASES_A_SECOND.items()
            }
            paces[read.chemistry.name] = read.sample_rate / _BASES_A_SECOND[read.chemistry.name]
            if abs(np.log(paces[read.chemistry.name] / pace)) > min(
                abs(np.log(other / pace)) for other in paces.values()
            ):
                self.warn_once(
                    f"Some reads are {theirs}, with about {paces[read.chemistry.name]:.1f} samples a base. The model's "
                    f"chemistry is not recorded (signal.chemistry), but it learned {pace:.1f}. Calls may be bad."
                )

    def _report(self, name: str, cause: str) -> None:
        self.counts["damaged"] += 1
        if self.counts["damaged"] <= _MOST_PROBLEMS_SHOWN:
            self.warn_once(f"{name}: {cause}")
