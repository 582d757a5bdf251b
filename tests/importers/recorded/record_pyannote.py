"""Record what pyannote's own PyanNet makes of seeded weights.

It needs `pip install --no-deps pyannote.audio asteroid-filterbanks einops`, and pyannote.core.
usage: PYTHONPATH=tests python tests/importers/recorded/record_pyannote.py
"""

import importlib.util
import inspect
import json
import sys
import types
from pathlib import Path

import torch

from conversations import seeded_segmentation
from support import sweeps


class Model(torch.nn.Module):
    """In place of the Lightning base class, of which the network uses only the stored arguments."""

    specifications = types.SimpleNamespace(powerset=True, num_powerset_classes=7)

    def __init__(self, **arguments):
        super().__init__()

    def save_hyperparameters(self, *names):
        values = inspect.currentframe().f_back.f_locals
        self.hparams = types.SimpleNamespace(**{name: values[name] for name in names})

    def default_activation(self):
        return torch.nn.LogSoftmax(-1)


def pyannet(**settings):
    folder = Path(importlib.util.find_spec("pyannote.audio").origin).parent
    for name in ("", ".core", ".core.model", ".core.task", ".models", ".models.segmentation", ".utils"):
        module = sys.modules[f"pyannote.audio{name}"] = types.ModuleType(name)
        vars(module).update(__path__=[str(folder.joinpath(*name.split(".")))], Model=Model, Task=object)
    network = importlib.import_module("pyannote.audio.models.segmentation.PyanNet").PyanNet(**settings)
    network.build()
    return network.eval()


if __name__ == "__main__":
    network = pyannet(lstm={"hidden_size": 8, "num_layers": 2}, linear={"hidden_size": 12})
    shapes = {name: list(value.shape) for name, value in network.named_parameters()}
    network.load_state_dict(seeded_segmentation(shapes), strict=False)
    with torch.no_grad():
        output = network(torch.from_numpy(sweeps())[None])[0]
    recorded = {
        "shapes": shapes,
        "frames": len(output),
        "every_eighth": output[::8].double().round(decimals=6).tolist(),
    }
    Path(__file__).with_name("pyannote.json").write_text(json.dumps(recorded) + "\n")
