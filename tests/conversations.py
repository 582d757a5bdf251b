"""What the tests of diarization share."""

import json
import sys
import types
from unittest import mock

import torch

from support import ROOT, seeded_weights

RECORDED = ROOT / "tests/importers/recorded/pyannote.json"


def seeded_segmentation(shapes):
    weights = seeded_weights(shapes)
    hertz = {"low_hz_": 2000, "band_hz_": 400}
    return {name: torch.from_numpy(array * hertz.get(name.split(".")[-1], 1)) for name, array in weights.items()}


def write_pyannote_checkpoint(path, **changes):
    """With seeded weights, and pickled classes under the names that pyannote's have."""
    module = types.ModuleType("pyannote.audio.core.task")
    module.Specifications = type("Specifications", (), {"__module__": module.__name__})
    specifications = module.Specifications()
    vars(specifications).update({"duration": 10.0, "classes": ["a", "b", "c"], "powerset_max_classes": 2} | changes)
    content = {
        "state_dict": seeded_segmentation(json.loads(RECORDED.read_text())["shapes"]),
        "hyper_parameters": {"sincnet": {"stride": 10}},
        "pyannote.audio": {"versions": {"torch": torch.__version__}, "specifications": specifications},
    }
    with mock.patch.dict(sys.modules, {"pyannote": module, module.__name__: module}):
        torch.save(content, path)
    return path
