"""The flags and keywords that `train` and `tune` share. This is read for `--help`, so it imports nothing heavy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from wavesmith.inference.options import RATE_MEANING
from wavesmith.options import Flag, options_of

Paths = str | Path | Sequence[str | Path] | None
Names = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Setting(Flag):
    """A flag that stands for the setting `key`."""

    key: str
    convert: Callable[[Any], Any] = lambda value: value


def as_list(values: Any) -> list[str]:
    return [str(values)] if isinstance(values, str | Path) else list(map(str, values or ()))


def _columns(names: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]


def _rate(rate: str | int) -> str | int:
    return int(rate) if str(rate).isdecimal() else rate


_PRESET = Flag("default: fast", "NAME")
_CONFIG = Flag("TOML settings, or another tool's; repeatable", "FILE", repeats=True)
_INIT = Flag("start from this model; repeatable with --preset auto, and for anomaly", "MODEL", repeats=True)
_FREEZE = Setting("keep the --init encoder as it is", key="transfer.freeze", convert=lambda _: ["encoder"])
_MORE = Setting("pretrain: another corpus; repeatable", "DATA", repeats=True, key="data.more", convert=as_list)
_BACKGROUND = Setting(
    "sound that is none of the labels; repeatable", "DATA", repeats=True, key="background.data", convert=as_list
)
_NORMAL = Setting("anomaly: the label of normal recordings", "LABEL", repeats=True, key="data.normal", convert=as_list)
_FALSE_ALARM = Setting("anomaly: the share of normal recordings; default: 0.05", "RATE", key="anomaly.false_alarm")
_RATE = Setting(
    "the model's: 50 to 1000000, or auto; default: the preset's", "HZ", key="features.sample_rate", convert=_rate
)
_MLFLOW = Setting("also log there, or to RUN/mlflow.db", "URI", alone="local", key="tracking.mlflow")
_LABEL_COLUMN = Setting("the manifest's column of labels, numbers or speakers", "NAME", key="data.label_column")
_GROUP_COLUMN = Setting("its column of groups, such as subjects", "NAME", key="data.group_column")
_PATTERN = Setting("finds the group in a file's name or id", "REGEX", key="data.group_pattern")
_IGNORE_NAMES = Setting("take no groups from a field of the names", key="data.name_field", convert=lambda _: "none")
_PARTLY = Setting("detector: unmarked audio may hold events too", key="data.partly_labelled")
_MULTI_LABEL = Setting("classifier: a clip may have several, as a;b", key="output.multi_label")
_LABELS = Setting("classifier: a yes-or-no column for each", "A,B,...", key="data.label_columns", convert=_columns)
_BY = Setting("figures for each of its values", "COLUMN", repeats=True, key="report.by", convert=as_list)
_BY_SUBJECT = Setting("classifier: figures with each group's clips pooled", key="report.by_subject")


class TrainingOptions(TypedDict, total=False):
    preset: Annotated[str | None, _PRESET]
    config: Annotated[Paths, _CONFIG]
    minutes: Annotated[float | None, Setting("training time, validation included", "M", key="budget.minutes")]
    steps: Annotated[int | None, Setting("optimiser steps", "N", key="budget.steps")]
    epochs: Annotated[int | None, Setting("passes over the data", "N", key="budget.epochs")]
    valid: Annotated[str | Path | Iterable[Any] | None, Flag("validation data; default: held out from DATA", "DATA")]
    init: Annotated[Paths, _INIT]
    freeze: Annotated[bool, _FREEZE]
    more: Annotated[Paths, _MORE]
    background: Annotated[Paths, _BACKGROUND]
    normal: Annotated[Names, _NORMAL]
    false_alarm: Annotated[float | None, _FALSE_ALARM]
    sample_rate: Annotated[str | int | None, _RATE]
    rate: Annotated[float | None, Setting(RATE_MEANING, "HZ", key="data.rate")]
    seed: Annotated[int | None, Setting("default: 0", "N", key="training.seed")]
    device: Annotated[Literal["auto", "cpu", "cuda"], Flag("default: auto")]
    processes: Annotated[int, Flag("on this machine; one for each GPU", "N")]
    stream: Annotated[bool, Flag("decode audio as it is needed, and write no cache")]
    tensorboard: Annotated[bool, Setting("also log to RUN/tensorboard", key="tracking.tensorboard")]
    mlflow: Annotated[str | None, _MLFLOW]
    label_column: Annotated[str | None, _LABEL_COLUMN]
    group_column: Annotated[str | None, _GROUP_COLUMN]
    group_pattern: Annotated[str | None, _PATTERN]
    ignore_names: Annotated[bool, _IGNORE_NAMES]
    partly_labelled: Annotated[bool, _PARTLY]
    multi_label: Annotated[bool, _MULTI_LABEL]
    label_columns: Annotated[Names, _LABELS]
    by: Annotated[Names, _BY]
    by_subject: Annotated[bool, _BY_SUBJECT]


def settings_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. An option that is None or False leaves its setting alone."""
    settings = {}
    for name, option in options_of(TrainingOptions).items():
        value = options.get(name)
        if isinstance(option.flag, Setting) and value is not None and value is not False:
            settings[option.flag.key] = option.flag.convert(value)
    if options.get("label_columns"):
        settings["output.multi_label"] = True
    return settings
