"""What the tests of diarization share."""

import json
import sys
import types
import wave
from dataclasses import replace
from unittest import mock

import numpy as np

from support import ROOT, seeded_weights
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.synthetic import Voice
from wavesmith.inference.onnx_runtime import INPUT_NAME, OUTPUT_NAME
from wavesmith.models.store import read_model
from wavesmith.timed import Annotation

RECORDED = ROOT / "tests/importers/recorded/pyannote.json"


def seeded_segmentation(shapes):
    import torch

    weights = seeded_weights(shapes)
    hertz = {"low_hz_": 2000, "band_hz_": 400}
    return {name: torch.from_numpy(array * hertz.get(name.split(".")[-1], 1)) for name, array in weights.items()}


def write_pyannote_checkpoint(path, **changes):
    """With seeded weights, and pickled classes under the names that pyannote's have."""
    import torch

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
    """In the voice that `write_voices` gives that number, with a faint whistle whose pitch is the speaker's own."""
    samples = Voice.draw(np.random.default_rng([speaker, 1])).speak(seconds, random)
    return samples + 0.005 * np.sin(2 * np.pi * (5200 + 80 * (speaker % 18)) * np.arange(len(samples)) / SAMPLE_RATE)


def write_whistlers(folder, speakers, clips=2):
    """SPEAKER/clip.wav. Speakers whose numbers are 18 apart share a whistle."""
    for speaker in speakers:
        random = np.random.default_rng([speaker, 2])
        for clip in range(clips):
            write_sound(folder / f"synthetic{speaker}/clip{clip}.wav", speak(speaker, 2, random))
    return folder


def write_whistle_model(folder):
    """An exported speaker model that was never trained. Its vector is the spectrum above 4 kHz, where `speak` whistles.

    So one voice scores about 1 and two voices about 0, on any processor.
    """
    from onnx import numpy_helper, parser

    waves = np.hanning(512) * np.exp(2j * np.pi * np.outer(np.arange(4000, 8000, 40), np.arange(512)) / SAMPLE_RATE)
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        whistle (float[batch, samples] {INPUT_NAME}) => (float[batch, 100] {OUTPUT_NAME})
        <int64[3] one_channel = {{0, 1, -1}}, int64[3] by_band = {{0, 100, -1}}, float floor = {{1e-9}}> {{
            channel = Reshape({INPUT_NAME}, one_channel)
            filtered = Conv<strides = [512]>(channel, filters)
            bands = Reshape(filtered, by_band)
            levels = ReduceL2<axes = [2], keepdims = 0>(bands)
            raised = Add(levels, floor)
            {OUTPUT_NAME} = LpNormalization(raised)
        }}""")
    filters = np.stack([waves.real, waves.imag], 1).reshape(200, 1, 512).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(filters, "filters"))
    saved = read_model(ROOT / "tests/stored/format-2/work/exported-speaker")
    card = saved.card.model_copy(update={"calibration": None, "thresholds": {}, "figures": {}})
    replace(saved, folder=folder, card=card, extras={}, graph=model.SerializeToString()).write()
    return folder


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
