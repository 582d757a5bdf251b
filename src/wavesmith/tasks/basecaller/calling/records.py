"""A called read as FASTQ or SAM text, with Dorado's tags and read groups."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from wavesmith.models.store import SavedModel
from wavesmith.tasks.basecaller.calling.result import CalledRead
from wavesmith.tasks.basecaller.reads.files import UNCLASSIFIED
from wavesmith.tasks.basecaller.sequences.bases import reverse_complement

_LONGEST_NAME = 254
_UNMAPPED = 4
_REVERSE = 16
_SUPPLEMENTARY = 2048


@dataclass(frozen=True)
class Record:
    called: CalledRead
    model: str
    scaling_method: str
    barcode: str | None
    hits: Sequence[Any]
    """minimap2's alignments, the best first."""

    def fastq(self) -> str:
        call = self.called.call
        first, *others = self._tags()
        return tabbed([f"@{self._name} {first}", *others]) + f"{call.sequence}\n+\n{call.qualities}\n"

    def sam(self) -> str:
        """The primary record, then the supplementary ones, which are hard-clipped and so have no moves."""
        call = self.called.call
        tags = self._tags()
        flags = (self.called.moves.astype("u1") + ord("0")).tobytes().decode()
        flags = re.sub("^(0+)1", r"1\1", flags)  # as in Dorado's tables, every frame belongs to a base
        moves = f"mv:B:c,{self.called.stride},{','.join(flags)}"
        parts = [hit for hit in self.hits if hit.is_primary]
        if not parts:
            return tabbed(
                [self._name, _UNMAPPED, "*", 0, 0, "*", "*", 0, 0, call.sequence, call.qualities, *tags, moves]
            )
        lines = []
        for hit in parts:
            is_first = hit is parts[0]
            others = "".join(self._chimeric_part(other) for other in parts if other is not hit)
            extra = [*([f"SA:Z:{others}"] if others else []), *tags, *([moves] if is_first else [])]
            lines.append(tabbed([self._name, *self._placement(hit, is_first), *extra]))
        return "".join(lines)

    def read_group(self) -> str:
        """Its line of the header."""
        read = self.called.read
        description = {
            "runid": read.run_id,
            "basecall_model": self.model,
            "protocol_run_id": read.run.get("protocol_run_id"),
            "experiment_id": read.run.get("protocol_group_id"),
            "acquisition_start_time": read.run_time("exp_start_time"),
            "model_stride": self.called.stride,
        }
        fields = {
            "ID": self._group,
            "PU": read.run.get("flow_cell_id"),
            "PM": read.run.get("hostname"),
            "DT": read.run_time("protocol_start_time") or read.run_time("exp_start_time"),
            "PL": "ONT",
            "DS": " ".join(f"{key}={_word(value)}" for key, value in description.items() if value),
            "LB": read.run.get("sample_id"),
            "SM": self.barcode if self._kit_and_barcode else read.run.get("sample_id"),
            "bk": self._kit_and_barcode and read.chemistry.kit,
            "al": self._kit_and_barcode and self.barcode,
        }
        return _header_line("RG", fields)

    @property
    def _name(self) -> str:
        return _word(self.called.call.read_id)[:_LONGEST_NAME]

    @property
    def _kit_and_barcode(self) -> str | None:
        if self.barcode in (None, UNCLASSIFIED):
            return None
        return _word("_".join(filter(None, [self.called.read.chemistry.kit, self.barcode])))

    @property
    def _group(self) -> str:
        return _word("_".join(filter(None, [self.called.read.run_id, self.model, self._kit_and_barcode])))

    def _tags(self) -> list[str]:
        read = self.called.read
        scaling = self.called.scaling
        tags = {
            "RG:Z": self._group,
            "qs:f": f"{self.called.qscore:.4f}",
            "qw:f": f"{self.called.call.mean_quality:.4f}",
            "ns:i": len(read.raw),
            "ts:i": scaling.start,
            "mx:i": read.mux,
            "ch:i": read.channel,
            "st:Z": read.start_time,
            "du:f": f"{len(read.raw) / read.sample_rate:.5f}",
            "rn:i": read.number,
            "fn:Z": _word(read.file),
            "sm:f": f"{scaling.shift + read.drift:.4f}",
            "sd:f": f"{scaling.scale:.4f}",
            "sv:Z": self.scaling_method,
            "dx:i": 0,
            "po:Z": _word(read.pore_type),
            "er:Z": _word(read.end_reason),
            "me:i": read.minknow_events,
            "BC:Z": self._kit_and_barcode,
        }
        return [f"{tag}:{value}" for tag, value in tags.items() if value is not None]

    def _placement(self, hit: Any, is_first: bool) -> list[object]:
        kept = slice(None) if is_first else slice(hit.q_st, hit.q_en)
        sequence = self.called.call.sequence[kept]
        qualities = self.called.call.qualities[kept]
        flag = 0 if is_first else _SUPPLEMENTARY
        if hit.strand < 0:
            sequence = reverse_complement(sequence)
            qualities = qualities[::-1]
            flag |= _REVERSE
        cigar = self._clipped(hit, hit.cigar_str, "S" if is_first else "H")
        place = [flag, hit.ctg, hit.r_st + 1, hit.mapq, cigar, "*", 0, 0]
        return [*place, sequence, qualities, f"NM:i:{hit.NM}", f"MD:Z:{hit.MD}"]

    def _chimeric_part(self, hit: Any) -> str:
        """As minimap2 does, it sums an alignment's gaps into one."""
        in_read = hit.q_en - hit.q_st
        in_reference = hit.r_en - hit.r_st
        gap = (
            f"{abs(in_read - in_reference)}{'I' if in_read > in_reference else 'D'}" if in_read != in_reference else ""
        )
        cigar = self._clipped(hit, f"{min(in_read, in_reference)}M{gap}", "S")
        return f"{hit.ctg},{hit.r_st + 1},{'+' if hit.strand > 0 else '-'},{cigar},{hit.mapq},{hit.NM};"

    def _clipped(self, hit: Any, cigar: str, clip: str) -> str:
        counts = (hit.q_st, len(self.called.call.sequence) - hit.q_en)[:: hit.strand]
        return cigar.join(f"{count}{clip}" if count else "" for count in counts)


def model_name(saved: SavedModel) -> str:
    return f"wavesmith-{saved.fingerprint[:8]}"


def sam_header(lengths: Mapping[str, int], read_groups: Iterable[str], command: str) -> str:
    sequences = [f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items()]
    program = _header_line("PG", {"ID": "wavesmith", "PN": "wavesmith", "VN": version("wavesmith"), "CL": command})
    # Files of one run may describe it differently, and an id may stand only once.
    groups = {line.split("\t")[1]: line for line in sorted(read_groups)}
    return "".join(["@HD\tVN:1.6\tSO:unknown\n", *sequences, *groups.values(), program])


def tabbed(fields: Iterable[object]) -> str:
    return "\t".join(map(str, fields)) + "\n"


def _header_line(kind: str, fields: Mapping[str, object]) -> str:
    return tabbed([f"@{kind}", *(re.sub("[^ -~]", "_", f"{key}:{value}") for key, value in fields.items() if value)])


def _word(text: object) -> str:
    """Names come from users' files, and must not break a line or a field."""
    return re.sub(r"[^!-?A-~]", "_", str(text))
