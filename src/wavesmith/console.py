"""Notes, warnings and progress bars. All go to standard error, which leaves standard output to results."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")


@cache
def console() -> "Console":
    from rich.console import Console

    # Markup and emoji are off so that a name such as "[red]" prints as typed.
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def silenced(is_silent: bool) -> Iterator[None]:
    """Of the processes that share a run, one speaks."""
    was_silent = console().quiet
    console().quiet = was_silent or is_silent
    try:
        yield
    finally:
        console().quiet = was_silent


def note(message: str) -> None:
    console().print(message)


def warn(*messages: str) -> None:
    for message in messages:
        console().print(f"Warning: {message}", style="yellow")


def tracked(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Iterate under a bar that vanishes at the end, on a terminal only."""
    if not console().is_terminal:
        yield from items
        return
    from rich.progress import track

    yield from track(items, description, total, console=console(), transient=True)


def counted(items: Iterable[T], description: str) -> Iterator[T]:
    """Like `tracked`, for a stream of unknown length."""
    if not console().is_terminal:
        yield from items
        return
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}: {task.completed:,.0f}"), TimeElapsedColumn())
    with Progress(*columns, console=console(), transient=True) as progress:
        yield from progress.track(items, description=description)
