"""Bringing what an earlier release stored to today's format. Files are changed only when they are next written.

Each function takes the JSON of one format to the next. To change a format, raise FORMAT and add one to each list.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wavesmith.digests import digest
from wavesmith.errors import WavesmithError

FORMAT = 3

Stored = dict[str, Any]
Migration = Callable[[Stored], Stored]


def _model_from_1(card: Stored) -> Stored:
    if isinstance(card.get("export"), dict):
        return card | {"export": card["export"] | {"front_ends": ["features"]}}
    return card


def _model_from_2(card: Stored) -> Stored:
    """An imported ONNX encoder's card said 16 kHz, whatever rate its front end was built for."""
    match card:
        case {"settings": {"encoder": {"kind": "onnx"}, "features": {"sample_rate": int(rate)}}}:
            return card | {"preprocessing": card["preprocessing"] | {"sample_rate": rate}}
    return card


def _run_from_1(run: Stored) -> Stored:
    """Serves a study too. Settings that came later get the values that stand for what format 1 did."""
    legacy: Stored = {}
    if run["task"] != "basecaller":
        legacy["data.layout"] = "folders"
    if run["task"] == "speaker":
        legacy["adapter.size"] = 0
    if run["task"] == "classifier":
        legacy["background.generated"] = False
        legacy["refusal.enabled"] = False
        legacy["input.level"] = False
    if run["settings"]["schedule"]["kind"] == "triangular":
        legacy["schedule.divide_among_processes"] = False
    return run | {"basis": {"preset": None, "preset_values": None, "is_default": False, "legacy_settings": legacy}}


def _run_from_2(run: Stored) -> Stored:
    """Serves a study too, like the step before."""
    legacy: Stored = {}
    if run["task"] not in ("basecaller", "pretrain"):
        legacy["data.labels"] = "as_written"
    if run["task"] == "basecaller":
        legacy["data.separate_reads"] = False
    if run["task"] != "basecaller":
        legacy["data.legacy_split"] = True
        legacy["data.check_band"] = False
    if run["task"] not in ("basecaller", "speaker"):
        legacy["data.name_field"] = "none"
    return run | {"basis": run["basis"] | {"legacy_settings": run["basis"]["legacy_settings"] | legacy}}


def _corpus_from_1(index: Stored) -> Stored:
    count = len(index["recordings"]["id"])
    recordings = index["recordings"] | {"channel": [None] * count, "part": [""] * count, "cells": [[]] * count}
    return index | {"recordings": recordings, "files": index["files"] | {"warning": [""] * count}, "warnings": []}


def _corpus_from_2(index: Stored) -> Stored:
    """The source is out of reach, so its path has to show which channels belong together."""
    rows = zip(index["recordings"]["path"], index["recordings"]["channel"], strict=True)
    digests = ["" if channel is None else digest(ascii(path).encode()) for path, channel in rows]
    return index | {"files": index["files"] | {"source_digest": digests}}


MODEL_MIGRATIONS = [_model_from_1, _model_from_2]
RUN_MIGRATIONS = [_run_from_1, _run_from_2]
STUDY_MIGRATIONS = [_run_from_1, _run_from_2]
CORPUS_MIGRATIONS = [_corpus_from_1, _corpus_from_2]
INDEX_MIGRATIONS: list[Migration] = [dict, dict]  # Indexes began with format 3.


def migrated(content: object, migrations: Sequence[Migration], path: Path) -> Stored:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int) or content["format"] < 1:
        raise WavesmithError(f"{path}: is damaged: it states no format.")
    if content["format"] > FORMAT:
        raise WavesmithError(f"{path}: was made by a newer Wavesmith. Upgrade to open it.")
    stored: Stored = content
    for migrate in migrations[content["format"] - 1 :]:
        try:
            stored = migrate(stored)
        except (KeyError, TypeError) as error:
            raise WavesmithError(f"{path}: is damaged: {error} is missing or of the wrong form.") from error
    return stored | {"format": FORMAT}
