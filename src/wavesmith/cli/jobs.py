"""The commands in the order of the jobs that they serve, for `--help` and the command reference."""

import argparse
import textwrap
from collections.abc import Mapping

JOBS = {
    "Look at your data": ("inspect", "prepare", "cache"),
    "Train and evaluate a model": ("demo", "train", "evaluate", "report", "tune", "config"),
    "Run a model over recordings": ("classify", "detect", "predict", "features"),
    "Search, check and count": ("index", "search", "review", "summarise", "convert"),
    "Recognise speakers": ("diarize", "voices", "enrol", "identify", "verify", "gallery", "calibrate", "embed"),
    "Basecall nanopore reads": ("basecall", "label"),
    "Import and deploy models": ("models", "import", "export", "serve"),
}
_WIDTH = 100


def overview(commands: Mapping[str, argparse.ArgumentParser]) -> str:
    sections = []
    for job, names in JOBS.items():
        lines = [_entry(name, commands[name].description or "") for name in names]
        sections.append("\n".join([f"{job}:", *lines]))
    return "\n\n".join(sections)


def _entry(name: str, summary: str) -> str:
    start = f"  {name:<11}"
    return textwrap.fill(summary, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start))
