"""A selection's time, counted so that the same budget makes the same choices with or without earlier work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self, budget_seconds: float) -> None:
        self.budget_seconds = budget_seconds
        self.credited_seconds = 0.0
        """What the features and the runs that were found on disk would have taken."""
        self._origin = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def left(self, share: float = 1.0) -> float:
        """The seconds until this share of the budget is spent."""
        return share * self.budget_seconds - self.elapsed - self.credited_seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Downloads and reading models are no part of a budget."""
        started = time.monotonic()
        try:
            yield
        finally:
            self._origin += time.monotonic() - started
