"""Notes, warnings and progress bars. All go to standard error, which leaves standard output to results."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn, track

T = TypeVar("T")

# Markup and emoji are off so that a name such as "[red]" prints as typed. Of many processes, one speaks.
console = Console(
    stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=os.environ.get("RANK", "0") != "0"
)


def note(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow")


def tracked(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Iterate under a bar that vanishes at the end, on a terminal only."""
    yield from track(items, description, total, console=console, transient=True, disable=not console.is_terminal)


def counted(items: Iterable[T], description: str) -> Iterator[T]:
    """Like `tracked`, for a stream of unknown length."""
    columns = (TextColumn("{task.description}: {task.completed:,.0f}"), TimeElapsedColumn())
    if not console.is_terminal:
        yield from items
        return
    with Progress(*columns, console=console, transient=True) as progress:
        yield from progress.track(items, description=description)
