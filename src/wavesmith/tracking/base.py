"""What a tracker is told."""

from abc import ABC, abstractmethod

from wavesmith.engine.recipe import Metrics, Objective


class Tracker(ABC):
    @abstractmethod
    def scalars(self, step: int, values: dict[str, float]) -> None: ...

    def validated(self, step: int, metrics: Metrics, objective: Objective) -> None:  # noqa: B027
        """For more than numbers."""

    @abstractmethod
    def close(self, status: str) -> None:
        """FINISHED, KILLED or FAILED."""
