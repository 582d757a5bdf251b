"""Write a tiny run of every preset and encoder from synthetic data, with what this release makes of each.

Run it once for each stored format, with the release that introduces it. It leaves out what an earlier format holds.
tests/stored/test_presets.py finds the result.
"""

import argparse
import json
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import wavesmith
from wavesmith.audio.synthetic import Voice
from wavesmith.migrations import FORMAT
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks
from wavesmith.tasks.detector.demo import write_calls

ROOT = Path(__file__).resolve().parents[1]
NEUTRAL_FOLDER = "/synthetic"
"""Stands in the stored files for the folder that they were made in."""
STEPS = 3
BASECALLER_STEPS = 400  # before that it calls next to nothing
FURTHER_STEPS = 2
SIGNAL = 0.3 * np.sin(np.arange(6000) ** 1.3 / 40)

# Without mixed-in sounds, a resumed run's result rests on the stored state and the networks alone.
COMMON = {"training.precision": "float32", "validation.count": 1, "report.audio": False, "checkpoints.keep": 1}
DRY = {"augment.noise": 0.0, "augment.reverb": 0.0, "augment.copies": False}
ONE_CHANNEL = {"augment.telephone": 0.0, "augment.bandpass": 0.0}
TDNN = {"encoder.channels": 6, "encoder.pooled": 6, "encoder.blocks": 1}
SPEAKER = DRY | {"batch.size": 6, "batch.crop_seconds": 0.3, "backend.crops": 24, "backend.crop_seconds": 0.3}
ECAPA = {"features.bands": 8, "encoder.channels": 8, "encoder.attention": 4, "encoder.embedding": 4}
GE2E = {"encoder.hidden": 4, "encoder.layers": 2, "encoder.embedding": 8, "loss.crops": 3, "pictures.speakers": 0}
CLASSIFIER = DRY | {"batch.size": 6}
DEEPSPEECH = {"features.window": 64, "encoder.conv_channels": 1, "encoder.hidden": 4, "encoder.layers": 2}
CUSTOM = {"encoder.kind": "custom", "encoder.name": "recurrent", "encoder.size": 4, "features.bands": 8}
PRETRAIN = {"batch.size": 4, "batch.chunk_seconds": 0.5, "data.validation_chunks": 4}
PASE = {
    "encoder.channels": [2] * 8,
    "encoder.size": 3,
    "encoder.recurrent_size": 4,
    "workers.cchunk.channels": [2] * 3,
    "workers.lps.window": 64,
    "workers.lps.fft": 64,
    "workers.lps.frames": 1,
}
PASE_WORKERS = ("cchunk", "lps", "mfcc", "prosody", "mi", "cmi")
PASE_PLUS = {f"workers.{name}.weight": 0.0 for name in ("lps_long", "fbank_long", "gtn_long", "mfcc_long")} | {
    f"workers.{name}.{key}": value
    for name in ("fbank", "gtn", "mfcc")
    for key, value in (("hidden", 2), ("bands", 8), ("frames", 1))
}
PASE |= {f"workers.{name}.hidden": 2 for name in PASE_WORKERS}
BASECALLER = {"batch.size": 2, "data.validation_chunks": 2, "training.log_every": 200, "optimiser.rate": 0.02}
LEVELS = {"encoder.channels": 6, "encoder.blocks": 1, "head.state_length": 2}
LSTM_LAYERS = [
    {"kind": "convolution", "size": 4, "width": 5, "activation": "swish", "norm": True},
    {"kind": "clamp", "low": -0.5, "high": 3.5},
    {"kind": "convolution", "size": 6, "width": 11, "stride": 5, "activation": "tanh"},
    {"kind": "lstm", "size": 6, "reverse": True},
    {"kind": "lstm", "size": 6},
]
QUARTZNET_BLOCKS = [
    {"filters": 6, "kernel": 9, "stride": 3},
    {"filters": 6, "kernel": 5, "repeat": 2, "residual": True, "separable": True},
]
SERIAL = BASECALLER | {"encoder.layers": LSTM_LAYERS, "head.state_length": 2}

# name: task, preset, settings, and the run given to --init
RUNS = {
    "pretrain-fast": (
        "pretrain",
        "fast",
        PRETRAIN | DRY | TDNN | {"encoder.patterns": 2, "workers.contrast.hidden": 4},
    ),
    "pretrain-pase": ("pretrain", "pase", PRETRAIN | PASE | {"workers.spc.hidden": 2, "encoder.recurrent": "gru"}),
    "pretrain-pase+": ("pretrain", "pase+", PRETRAIN | PASE | PASE_PLUS),
    "speaker-fast": ("speaker", "fast", SPEAKER | TDNN | {"loss.projection": 4, "backend.dimensions": 6}),
    "speaker-ecapa": ("speaker", "ecapa", SPEAKER | ECAPA),
    "speaker-ge2e": ("speaker", "ge2e", SPEAKER | GE2E),
    "speaker-custom": ("speaker", "fast", SPEAKER | CUSTOM | {"loss.projection": 4}),
    "speaker-large-margin": ("speaker", "large-margin", SPEAKER, "speaker-fast"),
    "speaker-pretrained": ("speaker", "pretrained", SPEAKER | {"loss.projection": 4}, "pretrain-pase+"),
    "speaker-frozen": (
        "speaker",
        "pretrained",
        SPEAKER | {"loss.projection": 4, "transfer.freeze": ["encoder"]},
        "pretrain-fast",
    ),
    "classifier-fast": ("classifier", "fast", CLASSIFIER | TDNN | {"encoder.patterns": 2}),
    "classifier-deepspeech2": ("classifier", "deepspeech2", CLASSIFIER | DEEPSPEECH),
    "classifier-deepspeech2-small": (
        "classifier",
        "deepspeech2-small",
        CLASSIFIER | DEEPSPEECH | {"encoder.bidirectional": False, "encoder.cell": "gru", "encoder.readout": "last"},
    ),
    "classifier-pretrained": (
        "classifier",
        "pretrained",
        CLASSIFIER | {"transfer.freeze": ["encoder"]},
        "pretrain-fast",
    ),
    "number-fast": ("number", "fast", CLASSIFIER | CUSTOM | {"batch.crop_seconds": 0.3}),
    "number-pretrained": ("number", "fast", CLASSIFIER | {"batch.crop_seconds": 0.3}, "pretrain-fast"),
    "basecaller-fast": ("basecaller", "fast", BASECALLER | LEVELS),
    "basecaller-crf": ("basecaller", "crf", SERIAL),
    "basecaller-quartznet": ("basecaller", "quartznet", BASECALLER | {"encoder.blocks": QUARTZNET_BLOCKS}),
    "basecaller-fine-tune": ("basecaller", "fine-tune", BASECALLER, "basecaller-crf"),
    "speaker-channels": (
        "speaker",
        "fast",
        SPEAKER | TDNN | ONE_CHANNEL | {"loss.projection": 4, "backend.dimensions": 6},
    ),
    "classifier-multi-label": (
        "classifier",
        "fast",
        CLASSIFIER | TDNN | {"encoder.patterns": 0, "output.multi_label": True},
    ),
    "detector-fast": (
        "detector",
        "fast",
        DRY | TDNN | {"batch.size": 4, "encoder.patterns": 2, "features.sample_rate": 8000},
    ),
    "classifier-released": ("classifier", "released", CLASSIFIER | {"probe.copies": 0}, "whisper"),
}


def output_of(folder):
    """What the model makes of a fixed signal."""
    model = wavesmith.load(folder, device="cpu")
    match model.task:
        case "speaker":
            return model.embed(SIGNAL).tolist()
        case "gallery":
            return [model.identify(SIGNAL, threshold=0.5).score, *model.people.values()]
        case "classifier":
            return list(model.classify(SIGNAL).probabilities.values())
        case "detector":
            return [value for event in model.detect(SIGNAL, threshold=1e-6) for value in (event.end, event.confidence)]
        case "pretrain":
            return model.features(SIGNAL)[::8].ravel().tolist()
        case "basecaller":
            current = 90 + 13 * np.load(folder.parent / "chunks/chunks.npy")[:3].ravel().astype(float)
            return model.call(current, decoder="viterbi").sequence
    return model.predict(SIGNAL).tolist()


def write_data(out):
    clips = []
    columns = {"labels": [], "speakers": [], "sessions": []}
    for speaker in range(6):
        random = np.random.default_rng(speaker)
        voice = Voice.draw(random)
        for word in range(2):
            clips.append(voice.speak(0.55, random, word))
            columns["labels"].append(str(word))
            columns["speakers"].append(f"synthetic{speaker}")
            columns["sessions"].append(f"take{word}")
    shutil.copytree(wavesmith.from_arrays(clips, **columns), out / "clips", ignore=shutil.ignore_patterns(".lock"))
    write_chunks(out / "chunks", generate_levels(), range(4), chunks_a_read=3, samples=600)
    write_calls(out / "calls", range(3), seconds=2, rate=8000)
    runpy.run_path(str(ROOT / "tests/support.py"))["small_whisper"](out / "whisper")


def write_run(out, name, task, preset, settings, init=None):
    command = {"task": task, "preset": preset, "settings": COMMON | settings}
    data = {"basecaller": "chunks", "detector": "calls"}.get(task, "clips")
    options = command | {"data": out / data, "init": init and out / init, "device": "cpu"}
    steps = BASECALLER_STEPS if task == "basecaller" else STEPS
    wavesmith.train(**options, out=out / name, steps=steps)
    for unneeded in ("report.html", ".lock"):
        (out / name / unneeded).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(out / name, Path(scratch, name))
        wavesmith.train(**options, out=copy, steps=steps + FURTHER_STEPS)
        records = [json.loads(line) for line in (copy / "metrics.jsonl").read_text().splitlines()]
    loss = [record["loss"] for record in records if record["kind"] == "train"][-1]
    return {
        "command": command,
        "data": data,
        "init": init,
        "resumed_steps": steps + FURTHER_STEPS,
        "output": output_of(out / name),
        "resumed_loss": loss,
    }


def write_all(out):
    runpy.run_path(str(ROOT / "examples/own_parts.py"))
    write_data(out)
    earlier = {path.name for path in ROOT.glob("tests/stored/format-*/presets/*")}
    runs = {name: write_run(out, name, *entry) for name, entry in RUNS.items() if name not in earlier}
    wavesmith.enrol(out / "speaker-channels", out / "clips", out=out / "gallery")
    (out / "gallery/.lock").unlink(missing_ok=True)
    # Wide enough for both forms of int8: integer products, and weights that are only stored in eight bits.
    wide = {"encoder.channels": 120, "encoder.pooled": 20, "encoder.blocks": 1, "encoder.patterns": 0}
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        source = Path(scratch, "source")
        settings = COMMON | CLASSIFIER | wide | {"features.bands": 8, "output.spectrum_model": False}
        wavesmith.train("classifier", out / "clips", out=source, steps=10, settings=settings)
        wavesmith.export_model(source, out=out / "int8", int8=True)
        torch.manual_seed(0)
        layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 4), "linear": torch.nn.Linear(4, 8)})
        torch.save({"model_state": layers.state_dict()}, Path(scratch, "encoder.pt"))
        wavesmith.import_model(Path(scratch, "encoder.pt"), out=out / "imported")
    expected = {"runs": runs, "models": {name: output_of(out / name) for name in ("int8", "imported", "gallery")}}
    (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def remove_local_paths(folder):
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".json", ".jsonl", ".toml"):
            path.write_bytes(path.read_bytes().replace(bytes(folder), NEUTRAL_FOLDER.encode()))
        if path.suffix == ".pt":  # a report's details name recordings
            checkpoint = torch.load(path, weights_only=True)
            state = json.dumps(checkpoint["state"]).replace(str(folder), NEUTRAL_FOLDER)
            torch.save(checkpoint | {"state": json.loads(state)}, path)
        if path.is_file() and any(bytes(local) in path.read_bytes() for local in (folder, ROOT, Path(sys.prefix))):
            raise SystemExit(f"{path.relative_to(folder)}: holds a path of this machine.")


def main(out):
    if out.exists():
        raise SystemExit(f"{out}: exists. What a release has stored is never written again.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        write_all(folder / "presets")
        remove_local_paths(folder)
        shutil.copytree(folder / "presets", out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=ROOT / f"tests/stored/format-{FORMAT}/presets")
    main(parser.parse_args().out)
