"""How a task declares itself. Its parts are given by name, so that each is imported only when it is needed."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from wavesmith.errors import WavesmithError

if TYPE_CHECKING:
    from torch import nn

    from wavesmith.inference.loaded_model import LoadedModel
    from wavesmith.inference.parity_check import ParityCheck
    from wavesmith.inference.runtime import Runtime
    from wavesmith.models.store import SavedModel
    from wavesmith.reports.presenter import Presenter
    from wavesmith.tasks.common.training_spec import TrainingSpec


class DemoData(NamedTuple):
    training: Path
    test: Path
    evaluate_options: dict[str, Path]
    real_data: str
    """What the user would give in its place."""
    real_arguments: str = "YOUR_FOLDER"


class Parts(NamedTuple):
    """Each is a name of the form package.module:object. The `TaskSpec` method of the same name says what it gives."""

    model: str
    network: str
    parity_check: str
    training: str | None = None
    presenter: str | None = None
    demo: str | None = None


@dataclass(frozen=True)
class TaskSpec:
    name: str
    parts: Parts
    reads_audio: bool = True
    evaluate_options: tuple[str, ...] = ()
    predicts: bool = False
    """Whether its model gives one result for a whole recording, which `predict` writes."""

    def model(self, saved: "SavedModel", runtime: "Runtime") -> "LoadedModel":
        """What `load` returns. It needs no torch."""
        return self._resolve(self.parts.model)(saved, runtime)

    def network(self, saved: "SavedModel") -> "nn.Module":
        """The deployable network, with fresh weights."""
        return self._resolve(self.parts.network)(saved)

    def parity_check(self, saved: "SavedModel", data: Path | None) -> AbstractContextManager["ParityCheck"]:
        """The work on which an export is compared with its source: this data, or else synthetic input."""
        return self._resolve(self.parts.parity_check)(saved, data)

    def training(self) -> "TrainingSpec[Any]":
        return self._resolve(self.parts.training)

    def presenter(self) -> "Presenter":
        return self._resolve(self.parts.presenter)

    def demo(self, folder: Path, levels: Path | None) -> DemoData:
        """Writes synthetic data into a folder."""
        return self._resolve(self.parts.demo)(folder, levels)

    def _resolve(self, part: str | None) -> Any:
        if part is None:
            raise WavesmithError(f"A {self.name} model cannot be trained here. Bring one in with `wavesmith import`.")
        return resolve_name(part)
