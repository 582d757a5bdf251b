"""Write what a release stores besides runs, from synthetic data: galleries, calibrated and exported models, a blend,
a study, a prepared corpus, label files and a half-finished basecall.

Run it once for each stored format, with the release that introduces it, after store_runs.py.
tests/stored/test_work.py finds the result.
"""

import argparse
import itertools
import json
import os
import runpy
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

import wavesmith
from wavesmith.apps.selection.procedure import ClassifierSelection
from wavesmith.audio.synthetic import write_voices, write_words
from wavesmith.cli.main import main as command
from wavesmith.inference.store import Store
from wavesmith.migrations import FORMAT
from wavesmith.tasks.basecaller.calling import blocks
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_reads

ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "tests/stored"
RUNS = runpy.run_path(str(ROOT / "scripts/store_runs.py"))
SIGNAL = RUNS["SIGNAL"]
TINY = RUNS["COMMON"] | RUNS["CLASSIFIER"] | RUNS["TDNN"] | {"encoder.patterns": 0}
BLEND = TINY | {"selection.encoders": [], "selection.fine_tune": False, "probe.copies": 0}
READS_CALLED = 3


def write_speaker_models(presets: Path) -> dict[str, object]:
    write_voices(Path("../voices"), range(16), clips=2, seconds=1.5)
    wavesmith.calibrate(presets / "speaker-channels", "../voices", out="calibrated")
    wavesmith.export_model("calibrated", out="exported-speaker")
    wavesmith.calibrate("exported-speaker", "../voices", out="calibrated-export")
    wavesmith.enrol("calibrated", "../voices", out="gallery")
    wavesmith.enrol("exported-speaker", "../voices", out="gallery-of-export")
    shutil.copy(next(Path("../voices").rglob("*.wav")), "voice.wav")
    verdicts = {
        name: wavesmith.load(name).verify("voice.wav", "voice.wav", false_accept=0.2)
        for name in ("calibrated", "calibrated-export")
    }
    return {
        "verdicts": {name: [verdict.probability, verdict.threshold] for name, verdict in verdicts.items()},
        "thresholds": {name: wavesmith.load(name).operating_point() for name in ("gallery", "gallery-of-export")},
    }


def write_blend(presets: Path) -> None:
    """Every candidate joins it, so that it holds a member of each kind."""

    def everyone(self: object, candidates: list[object], data: object) -> dict[object, float]:
        return dict.fromkeys(candidates, 1 / len(candidates))

    write_words(Path("../words"), range(10), words=2)
    with patch.object(ClassifierSelection, "_choose", everyone):
        options = {"preset": "auto", "init": presets / "whisper", "minutes": 0.1, "settings": BLEND}
        wavesmith.train("classifier", "../words", out="blend", **options)
    for folder in Path("blend").iterdir():
        if folder.is_dir() and folder.name != "model":
            shutil.rmtree(folder)


def write_half_of_a_basecall(model: Path) -> None:
    write_reads(Path("reads/a.slow5"), Path("../genome.fasta"), generate_levels(), count=5, bases=150)
    wavesmith.load(model).basecall("reads", out="whole.fastq")
    save = Store.save
    counter = itertools.count()

    def save_until_stopped(store: Store, outcomes: list) -> None:
        if next(counter) == READS_CALLED:
            raise KeyboardInterrupt
        save(store, outcomes)

    a_read_a_block = patch.object(blocks, "_MOST_SAMPLES", 1)
    with a_read_a_block, patch.object(Store, "save", save_until_stopped), suppress(KeyboardInterrupt):
        wavesmith.basecall(model, "reads", out="half.fastq", workers=1)


def write_all(presets: Path, older: Path) -> None:
    expected = write_speaker_models(presets)
    write_blend(presets)
    wavesmith.export_model(presets / "detector-fast", out="exported-detector")
    wavesmith.export_model(older / "basecaller-crf", out="exported-basecaller")
    command(["detect", str(presets / "detector-fast"), str(presets / "calls"), "--out", "found", "--threshold", "0.01"])
    wavesmith.prepare(presets / "calls", out="corpus", sample_rate=8000)
    study = wavesmith.tune("classifier", presets / "clips", out="study", trials=2, steps=2, settings=TINY)
    write_half_of_a_basecall(older / "basecaller-fast")
    models = ["calibrated", "calibrated-export", "exported-speaker", "gallery", "gallery-of-export", "blend"]
    expected["models"] = {name: RUNS["output_of"](Path(name)) for name in [*models, "exported-detector", "study"]}
    current = 90 + 13 * np.load(older / "chunks/chunks.npy")[:3].ravel().astype(float)
    expected["call"] = wavesmith.load("exported-basecaller").call(current, decoder="viterbi").sequence
    expected["study"] = {"settings": TINY, "values": [trial["value"] for trial in study["trials"]]}
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for unneeded in ("report.html", ".lock", "lock"):
        for path in Path().rglob(unneeded):
            path.unlink()


def main(out: Path) -> None:
    if out.exists():
        raise SystemExit(f"{out}: exists. What a release has stored is never written again.")
    out = out.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        presets = shutil.copytree(STORED / f"format-{FORMAT}/presets", folder / "presets")
        older = shutil.copytree(STORED / "format-1/presets", folder / "older")
        (folder / "work").mkdir()
        os.chdir(folder / "work")
        write_all(presets, older)
        os.chdir(ROOT)
        for log in folder.glob("work/study/journal.log"):
            log.write_bytes(log.read_bytes().replace(bytes(folder), RUNS["NEUTRAL_FOLDER"].encode()))
        RUNS["remove_local_paths"](folder)
        shutil.copytree(folder / "work", out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=STORED / f"format-{FORMAT}/work")
    main(parser.parse_args().out)
