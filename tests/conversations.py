"""What the tests of diarization share."""

import json
import sys
import types
import wave
from unittest import mock

import numpy as np
import torch

from support import ROOT, seeded_weights
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.synthetic import Voice
from wavesmith.timed import Annotation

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


def speak(speaker, seconds, random):
    """In the voice that `write_voices` gives that number."""
    return Voice.draw(np.random.default_rng([speaker, 1])).speak(seconds, random)


def conversation(order, seconds=4.0, pause=1.0):
    """Synthetic voices in turn: the (samples, speakers) of each by itself, and the turns."""
    random = np.random.default_rng(0)
    people = list(dict.fromkeys(order))
    tracks = 1e-4 * random.standard_normal((round((len(order) * (seconds + pause) + pause) * SAMPLE_RATE), len(people)))
    turns = []
    for index, speaker in enumerate(order):
        start = pause + index * (seconds + pause)
        samples = speak(speaker, seconds, random)
        tracks[round(start * SAMPLE_RATE) :, people.index(speaker)][: len(samples)] += samples
        turns.append(Annotation(start, start + seconds, f"voice{speaker}"))
    return tracks.astype(np.float32), turns


def write_sound(path, samples, rate=SAMPLE_RATE):
    """(samples,) or (samples, channels)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.size // len(samples), 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 32767).round().astype("<i2").tobytes())
    return path
