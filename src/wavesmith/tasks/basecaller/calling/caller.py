"""The stream from raw reads to called ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.runtime import Runtime, opened
from wavesmith.models.store import CARD, SavedModel
from wavesmith.notices import Notice
from wavesmith.settings import check
from wavesmith.tasks.basecaller.calling.chunking import Chunking, ChunkRuntime, run_chunked
from wavesmith.tasks.basecaller.calling.result import Call, CalledRead, bases_before_blockage, mean_quality
from wavesmith.tasks.basecaller.decoders.decoder import CallingSettings, Decoder, calibrated
from wavesmith.tasks.basecaller.reads.chemistry import Chemistry
from wavesmith.tasks.basecaller.reads.files import find_read_files, stream_reads
from wavesmith.tasks.basecaller.reads.log import ReadLog
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.reads.scaling import USUAL_SAMPLE_RATE, Scaling, SignalSettings, find_scaling
from wavesmith.tasks.basecaller.sequences.bases import as_letters

_BASES_A_SECOND = {"r9.4.1": 450, "r9.5": 450, "r10.3": 450, "r10.4": 250, "r10.4.1": 400, "rna002": 70, "rna004": 130}
_WRONG_MODEL_QUALITY = 3
_MOST_PACE_RATIO = 1.3


class Suitability(NamedTuple):
    is_wrong: bool
    warnings: list[Notice]


class Caller:
    """It changes nothing of its own, so threads can share it.

    Without `any_chemistry`, its user leaves out the reads that the model is wrong for.
    """

    def __init__(
        self,
        saved: SavedModel,
        runtime: Runtime,
        *,
        decoder: str | None = None,
        trim: bool = True,
        rna: bool | None = None,
        any_chemistry: bool = True,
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
        self.any_chemistry = any_chemistry
        self._runtime = runtime
        self.notices = []
        if self.decoder.method != calling.decoder:
            text = f"Qualities were calibrated for the {calling.decoder} decoder, and may be off."
            self.notices.append(Notice("qualities", text))

    @property
    def runtime(self) -> ChunkRuntime:
        runtime = opened(self._runtime)
        return runtime if isinstance(runtime, ChunkRuntime) else ChunkRuntime(runtime)

    def open(self, sources: Sequence[str | Path], log: ReadLog) -> Iterator[Read]:
        """Each read of these files and folders, once."""
        log.warn(*self.notices)
        for read in stream_reads(find_read_files(sources, log.damage), log.damage):
            log.warn(*self.suitability(read.chemistry).warnings)
            if log.is_new(read.id, read.checksum):
                yield read
        log.close(sources)

    def call(self, reads: Iterable[Read]) -> Iterator[CalledRead]:
        """Every read gets a call, which may be empty."""
        runtime = self.runtime
        batch = runtime.batch_chunks(self.chunking.size)
        compute = partial(runtime.frames, decoder=self.decoder)
        for (read, scaling), frames in run_chunked(map(self._scaled, reads), self.chunking, batch, compute):
            chemistry = read.chemistry
            bases = self.decoder.bases(frames)
            qualities = calibrated(bases.raw_qualities, self.card.thresholds)
            kept = bases_before_blockage(qualities) if self.trim and read.was_cut_off else len(qualities)
            moves = bases.moves
            if kept < len(qualities):
                moves = moves[: np.flatnonzero(moves)[kept]]
                qualities = qualities[:kept]
                read = replace(read, raw=read.raw[: scaling.start + len(moves) * self.chunking.stride])
            if self.suitability(chemistry).is_wrong:  # A network is confident even of reads that it cannot call.
                qualities = qualities.clip(max=_WRONG_MODEL_QUALITY)
            molecule = self.signal.trained_on.molecule or chemistry.molecule
            is_rna = molecule == "rna" if self.rna is None else self.rna
            order = slice(None, None, -1 if is_rna else 1)
            letters = (qualities.round().astype(np.uint8) + 33)[order].tobytes().decode()
            call = Call(read.id, as_letters(bases.numbers[:kept][order]), letters, mean_quality(qualities))
            yield CalledRead(call, read, scaling, moves, self.chunking.stride, is_rna)

    def _scaled(self, read: Read) -> tuple[tuple[Read, Scaling], np.ndarray]:
        current = read.current
        chemistry = read.chemistry.name or self.signal.chemistry
        start, shift, scale = find_scaling(current, self.signal, self.trim, chemistry)
        start += (len(current) - start) % self.chunking.stride  # so that the frames end with the read
        return (read, Scaling(start, shift, scale)), (current[start:] - np.float32(shift)) / np.float32(scale)

    def suitability(self, reads: Chemistry) -> Suitability:
        trained = self.signal.trained_on
        if trained.differences(reads):
            return self._wrong_for(f"the reads of {reads}: it is for {trained}.")
        learned = self.card.figures.get("samples_a_base")
        if trained.name or not (learned and reads.name and reads.sample_rate):
            return Suitability(False, [])
        # A training folder need not name its chemistry, but the pace of its bases rules most out.
        paces = {name: (trained.sample_rate or USUAL_SAMPLE_RATE) / speed for name, speed in _BASES_A_SECOND.items()}
        paces[reads.name] = reads.sample_rate / _BASES_A_SECOND[reads.name]
        ratios = {name: max(pace / learned, learned / pace) for name, pace in paces.items()}
        evidence = (
            f"the reads of {reads}: they have about {paces[reads.name]:.1f} samples a base, and it learned "
            f"{learned:.1f}. Its chemistry is not recorded (signal.chemistry)."
        )
        if ratios[reads.name] > _MOST_PACE_RATIO:
            return self._wrong_for(evidence)
        if ratios[reads.name] > min(ratios.values()):
            return Suitability(False, [Notice("chemistry", f"The model may be wrong for {evidence}")])
        return Suitability(False, [])

    def _wrong_for(self, evidence: str) -> Suitability:
        outcome = "They are left out. Use a model of their chemistry, or call them anyway with --any-chemistry."
        if self.any_chemistry:
            outcome = f"Their calls cannot be trusted, and get no quality above Q{_WRONG_MODEL_QUALITY}."
        return Suitability(True, [Notice("chemistry", f"The model is wrong for {evidence} {outcome}")])
