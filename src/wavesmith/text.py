"""Tables as plain text, for a terminal."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

_NEVER_WRAPS_COLUMNS = 100_000


def text_table(rows: Iterable[Sequence[object]], justify: Literal["left", "right"] = "left") -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(str(cell), justify=justify) for cell in row))
    text = io.StringIO()
    Console(file=text, width=_NEVER_WRAPS_COLUMNS, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def aligned(rows: Mapping[str, str]) -> str:
    return text_table(rows.items())


def share_with_interval(share: float, interval: Sequence[float]) -> str:
    low, high = interval
    return f"{share:.2%}  (95% interval {low:.2%} to {high:.2%})"


def significant(number: float) -> str:
    """To four digits, or to the unit if that takes more."""
    return f"{number:.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def amount_of(amount: float, plural: str) -> str:
    """Such as "1 group" and "1,200 groups"."""
    number = f"{amount:,}" if isinstance(amount, int) else f"{amount:,g}"
    return f"{number} {plural.removesuffix('s') if amount == 1 else plural}"


def amount_of_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
