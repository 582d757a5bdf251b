"""The column `verdict`, which makes a table a reviewed one."""

from typing import Literal

from wavesmith.data.accents import narrow
from wavesmith.errors import WavesmithError

VERDICT = "verdict"
Verdict = Literal["yes", "no", "unsure"]

_SPELLINGS: dict[Verdict, tuple[str, ...]] = {
    "yes": ("yes", "y", "true", "1", "1.0"),
    "no": ("no", "n", "false", "0", "0.0"),
    "unsure": ("unsure",),
}


def parse_verdict(cell: str, where: str) -> Verdict | None:
    """None is a row that nobody has reviewed."""
    text = narrow(cell).strip().lower()
    for verdict, spellings in _SPELLINGS.items():
        if text in spellings:
            return verdict
    if text:
        raise WavesmithError(f"{where}: its {VERDICT} is {cell!r}. Write yes, no or unsure, or leave it blank.")
    return None
