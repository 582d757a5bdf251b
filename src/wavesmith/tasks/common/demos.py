"""Synthetic voices and words for `demo`."""

from pathlib import Path

from wavesmith.audio import synthetic
from wavesmith.tasks.spec import DemoData


def voices(folder: Path, levels: Path | None) -> DemoData:
    data = DemoData(folder / "synthetic-train", folder / "synthetic-test", {}, "SPEAKER/[SESSION/]clip folders")
    synthetic.write_voices(data.training, range(64))
    synthetic.write_voices(data.test, range(64, 80))
    return data


def words(folder: Path, levels: Path | None) -> DemoData:
    data = DemoData(folder / "synthetic-words-train", folder / "synthetic-words-test", {}, "LABEL/clip folders")
    synthetic.write_words(data.training, range(60))
    synthetic.write_words(data.test, range(60, 80))
    return data


def words_to_probe(folder: Path, levels: Path | None) -> DemoData:
    data = words(folder, levels)
    return DemoData(data.training, data.test, {"train": data.training}, "folder of recordings")
