"""How a task declares itself. Its parts come through functions, so that each is imported only when it is needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torch import nn

    from wavesmith.inference.loaded_model import LoadedModel
    from wavesmith.inference.runtime import ParityCheck, Runtime
    from wavesmith.models.store import SavedModel
    from wavesmith.reports.presenter import Presenter
    from wavesmith.tasks.common.training_spec import TrainingSpec


class DemoData(NamedTuple):
    training: Path
    test: Path
    evaluate_options: dict[str, Path]
    real_data: str
    """What the user would give in its place."""


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    name: str
    reads_audio: bool = True
    model: Callable[["SavedModel", "Runtime"], "LoadedModel"]
    """What `load` returns. It needs no torch."""
    evaluate_options: tuple[str, ...] = ()
    network: Callable[["SavedModel"], "nn.Module"]
    """The deployable network, with fresh weights."""
    parity_check: Callable[["SavedModel", Path | None], AbstractContextManager["ParityCheck"]]
    """By which an export is compared with its source, on this data or on synthetic input."""
    training: Callable[[], "TrainingSpec[Any]"]
    presenter: Callable[[], "Presenter"]
    demo: Callable[[Path, Path | None], DemoData] | None = None
    """Writes synthetic data into a folder. The second argument is --levels."""
