"""Notes, warnings and progress bars. All go to standard error, which leaves standard output to results."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from wavesmith.notices import in_callers_words

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")
_FIRST_LINE_SECONDS = 10.0
_MOST_SECONDS_BETWEEN_LINES = 60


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
    console().print(in_callers_words(message))


def warn(*messages: str) -> None:
    for message in messages:
        console().print(f"Warning: {in_callers_words(message)}", style="yellow")


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to tell how many are done. A terminal gets a bar that vanishes, and a log an occasional line."""
    if console().is_terminal:
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console(), transient=True) as bar:
            task = bar.add_task(description, total=total)
            yield lambda done: bar.update(task, completed=done)
        return
    started = time.monotonic()
    due = _FIRST_LINE_SECONDS

    def log(done: int) -> None:
        nonlocal due
        if (seconds := time.monotonic() - started) >= due:
            due = seconds + min(seconds, _MOST_SECONDS_BETWEEN_LINES)
            of_total = "" if total is None else f" of {total:,}"
            note(f"{description}: {done:,}{of_total}, after {timedelta(seconds=round(seconds))}")

    yield log


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress(description, total) as show:
        for done, item in enumerate(items, 1):
            yield item
            show(done)
