"""What reads were sequenced with, and whether a model was trained on the same."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_FLOW_CELLS = {
    r"004RA": "rna004",
    r"(MIN|PRO|FLG)114": "r10.4.1",
    r"(MIN|PRO)112": "r10.4",
    r"(MIN|PRO|FLG)111": "r10.3",
    r"MIN107": "r9.5",
    r"MIN106|MINSP6|FLG001|PRO00[12]": "r9.4.1",
}
_RATE_TOLERANCE = 0.02
# The current of an empty pore on each kind of flow cell, as Dorado takes it.
_OPEN_PORE_PA = {"PRO114": 199.21, "MIN114": 197.61, "FLG114": 200.0, "PRO004RA": 194.97, "MIN004RA": 195.5}


@dataclass(frozen=True)
class Chemistry:
    """None stands for unknown."""

    name: str | None = None
    """The pore, such as r10.4.1; for direct RNA, rna002 or rna004."""
    molecule: str | None = None
    """dna or rna."""
    sample_rate: int | None = None
    flow_cell: str | None = None
    kit: str | None = None

    @classmethod
    def of_run(cls, run: Mapping[str, Any], sample_rate: float) -> "Chemistry":
        """`run` holds a run's attributes, under MinKNOW's names."""
        flow_cell = str(run.get("flow_cell_product_code") or run.get("flowcell_type") or "").upper()
        kit = str(run.get("sequencing_kit") or "").upper()
        if rna_kit := re.search("RNA00([124])", kit):
            name: str | None = "rna004" if rna_kit[1] == "4" else "rna002"
        else:
            name = next((name for pattern, name in _FLOW_CELLS.items() if re.search(pattern, flow_cell)), None)
        return cls(name, molecule_of(name), round(sample_rate), flow_cell or None, kit or None)

    @property
    def open_pore_level(self) -> float | None:
        """The usual one on this flow cell, in pA."""
        return next((level for code, level in _OPEN_PORE_PA.items() if code in (self.flow_cell or "")), None)

    def as_settings(self) -> dict[str, Any]:
        """What is known, under the names of a model's `signal` table."""
        table = {
            "chemistry": self.name,
            "molecule": self.molecule,
            "sample_rate": self.sample_rate,
            "flow_cell": self.flow_cell,
            "kit": self.kit,
        }
        return {key: value for key, value in table.items() if value}

    def differences(self, other: "Chemistry") -> list[str]:
        """Those that spoil calls. Kits and flow cells of one pore give the same signal."""
        rates = self.sample_rate and other.sample_rate and abs(self.sample_rate / other.sample_rate - 1)
        differs = {
            "molecule": self.molecule and other.molecule and self.molecule != other.molecule,
            "chemistry": self.name and other.name and self.name != other.name,
            "sample rate": rates and rates > _RATE_TOLERANCE,
        }
        return [what for what, is_so in differs.items() if is_so]

    def __str__(self) -> str:
        molecule = (self.molecule or "").upper()
        if not self.name:
            kind = f"{molecule} of unknown chemistry" if molecule else "unknown chemistry"
        else:
            kind = self.name.upper() if self.molecule == "rna" else f"{self.name.upper()} {molecule}".strip()
        return f"{kind} at {self.sample_rate:,} Hz" if self.sample_rate else kind


def molecule_of(name: str | None) -> str | None:
    return name and ("rna" if name.startswith("rna") else "dna")
