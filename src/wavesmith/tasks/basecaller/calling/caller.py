"""The stream from raw reads to called ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wavesmith.console import warn
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.runtime import Runtime
from wavesmith.models.store import CARD, SavedModel
from wavesmith.settings import check
from wavesmith.tasks.basecaller.calling.chunking import Chunking, Scorer
from wavesmith.tasks.basecaller.calling.result import Call, CalledRead, bases_before_blockage, mean_quality
from wavesmith.tasks.basecaller.decoders.decoder import CallingSettings, Decoder, calibrated
from wavesmith.tasks.basecaller.reads.chemistry import Chemistry
from wavesmith.tasks.basecaller.reads.files import RepeatedIds, find_read_files, stream_reads
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.tasks.basecaller.reads.scaling import USUAL_SAMPLE_RATE, Scaling, SignalSettings, find_scaling
from wavesmith.tasks.basecaller.sequences.bases import as_letters

_BASES_A_SECOND = {"r9.4.1": 450, "r9.5": 450, "r10.3": 450, "r10.4": 250, "r10.4.1": 400, "rna002": 70, "rna004": 130}
_MOST_PROBLEMS_SHOWN = 20
_WRONG_MODEL_QUALITY = 3
_MOST_PACE_RATIO = 1.3


class Caller:
    """One pass over some reads. It keeps counts, and of each read only a hash of its id."""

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
        return (read for _, read in self.open_files(find_read_files(sources, self.report), sources, ids))

    def open_files(
        self, files: Sequence[Path], sources: Sequence[str | Path], ids: set[str] | None
    ) -> Iterator[tuple[Path, Read]]:
        """The reads of `files`, which were found in `sources`."""
        seen = RepeatedIds()
        for path in files:
            for read in stream_reads([path], self.report, ids):
                seen.add(read.id)
                self.counts.update(reads=1, wrong_chemistry=int(self._is_wrong_for(read.chemistry)))
                yield path, read
        if not self.counts["reads"]:
            cause = "has a listed id" if ids is not None and not self.counts["damaged"] else "can be used"
            raise WavesmithError(f"{', '.join(map(str, sources))}: no read {cause}.")
        self.counts["repeated"] = seen.count
        if seen.count:
            self.warn_once(f"{seen} Each was called, so those ids stand more than once.")

    def call(self, reads: Iterable[Read]) -> Iterator[CalledRead]:
        """Every read gets a call, which may be empty."""
        for (read, scaling), frames in self.scorer.frames(map(self._scaled, reads)):
            chemistry = read.chemistry
            bases = self.decoder.bases(frames)
            qualities = calibrated(bases.raw_qualities, self.card.thresholds)
            kept = bases_before_blockage(qualities) if self.trim and read.was_cut_off else len(qualities)
            moves = bases.moves
            if kept < len(qualities):
                moves = moves[: np.flatnonzero(moves)[kept]]
                qualities = qualities[:kept]
                read = replace(read, raw=read.raw[: scaling.start + len(moves) * self.chunking.stride])
            if self._is_wrong_for(chemistry):  # a network can be sure of nonsense
                qualities = qualities.clip(max=_WRONG_MODEL_QUALITY)
            molecule = self.signal.trained_on.molecule or chemistry.molecule
            is_rna = molecule == "rna" if self.rna is None else self.rna
            order = slice(None, None, -1 if is_rna else 1)
            letters = (qualities.round().astype(np.uint8) + 33)[order].tobytes().decode()
            call = Call(read.id, as_letters(bases.numbers[:kept][order]), letters, mean_quality(qualities))
            yield CalledRead(call, read, scaling, moves, self.chunking.stride, is_rna)

    def warn_once(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            warn(message)

    def _scaled(self, read: Read) -> tuple[tuple[Read, Scaling], np.ndarray]:
        self.counts["samples"] += len(read.raw)
        current = read.current
        chemistry = read.chemistry.name or self.signal.chemistry
        start, shift, scale = find_scaling(current, self.signal, self.trim, chemistry)
        start += (len(current) - start) % self.chunking.stride  # so that the frames end with the read
        return (read, Scaling(start, shift, scale)), (current[start:] - np.float32(shift)) / np.float32(scale)

    def _is_wrong_for(self, reads: Chemistry) -> bool:
        """Warns where the model is, or may be."""
        trained = self.signal.trained_on
        capped = f"Their calls cannot be trusted, and get no quality above Q{_WRONG_MODEL_QUALITY}."
        if trained.differences(reads):
            self.warn_once(f"The model is wrong for the reads of {reads}: it is for {trained}. {capped}")
            return True
        learned = self.card.figures.get("samples_a_base")
        if trained.name or not (learned and reads.name and reads.sample_rate):
            return False
        # A training folder need not name its chemistry, but the pace of its bases rules most out.
        paces = {name: (trained.sample_rate or USUAL_SAMPLE_RATE) / speed for name, speed in _BASES_A_SECOND.items()}
        paces[reads.name] = reads.sample_rate / _BASES_A_SECOND[reads.name]
        ratios = {name: max(pace / learned, learned / pace) for name, pace in paces.items()}
        evidence = (
            f"the reads of {reads}: they have about {paces[reads.name]:.1f} samples a base, and it learned "
            f"{learned:.1f}. Its chemistry is not recorded (signal.chemistry)."
        )
        is_wrong = ratios[reads.name] > _MOST_PACE_RATIO
        if is_wrong:
            self.warn_once(f"The model is wrong for {evidence} {capped}")
        elif ratios[reads.name] > min(ratios.values()):
            self.warn_once(f"The model may be wrong for {evidence}")
        return is_wrong

    def report(self, name: str, cause: str) -> None:
        self.counts["damaged"] += 1
        if self.counts["damaged"] <= _MOST_PROBLEMS_SHOWN:
            self.warn_once(f"{name}: {cause}")
