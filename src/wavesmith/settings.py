"""Typed settings: reading, layering and checking them."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wavesmith.errors import WavesmithError
from wavesmith.files import read_text

Table = dict[str, Any]
Auto = Literal["auto"]
AUTO: Auto = "auto"
Size = Annotated[int, Field(ge=1, le=4096)]
"""A layer's width."""
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

_BRITISH_KEYS = {"optimizer": "optimiser", "color_db": "colour_db", "normalize": "normalise"}
_BRITISH_VALUES = {("method", "center"): "centre"}
_OTHER_TOOLS_NAMES = {"lr": "rate", "learning_rate": "rate", "batch_size": "size"}


class Whole(dict[str, Any]):
    """A table that replaces the one below it, rather than add to it."""


class Section(BaseModel):
    """One table of settings. A field's docstring becomes its comment in the TOML."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=Section)


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise WavesmithError(f"{path}: is not valid TOML: {error}.") from error


def parse_override(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is read as TOML, and is plain text if it is not TOML."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise WavesmithError(f"--set {text}: expected KEY=VALUE, such as optimiser.rate=0.001.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def nest(dotted: Mapping[str, Any]) -> Table:
    """Turn `{"a.b": 1}` into `{"a": {"b": 1}}`."""
    table: Table = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        table = merge(table, value)
    return table


def in_british(table: Table) -> Table:
    """American spellings of keys and choices become the stored ones."""
    result: Table = type(table)()
    for key, value in table.items():
        name = _BRITISH_KEYS.get(key, key)
        if isinstance(value, dict) and key != "options":  # those are the keywords of a user's own encoder
            result[name] = merge(result[name], in_british(value)) if name in result else in_british(value)
        elif isinstance(value, str):
            result[name] = _BRITISH_VALUES.get((name, value), value)
        else:
            result[name] = value
    return result


def british_key(dotted: str) -> str:
    return ".".join(_BRITISH_KEYS.get(part, part) for part in dotted.split("."))


def flatten(table: Table, prefix: str = "") -> Table:
    """Turn `{"a": {"b": 1}}` into `{"a.b": 1}`."""
    flat: Table = {}
    for key, value in table.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def merge(base: Table, layer: Table) -> Table:
    """Lay one table over another. A table of another `kind` starts afresh, as its keys differ."""
    if isinstance(layer, Whole) or ("kind" in base and layer.get("kind", base["kind"]) != base["kind"]):
        return dict(layer)
    merged = dict(base)
    for key, value in layer.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def validated(kind: type[M], stored: object, source: object) -> M:
    """A record that Wavesmith stored, so that any fault in it is damage."""
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its content"
        raise WavesmithError(f"{source}: is damaged: {where}: {fault['msg']}.") from None


def check(kind: type[S], table: Table, source: object) -> S:
    """Validate a table, with one line for each wrong setting."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            key = _key_at(fault["loc"], table, missing=fault["type"] == "missing")
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                key = next((name for name in flatten(table) if name.startswith(f"{key}.")), key)
                cause = "no such setting" + _hint(key, kind)
            faults.setdefault(key, cause)
        lines = "".join(f"\n  {key or 'settings'}: {cause}" for key, cause in faults.items())
        raise WavesmithError(f"{source}: wrong settings (`wavesmith config TASK` lists all):{lines}") from None


def sections_in(annotation: object) -> list[type[Section]]:
    """The kinds of table that a field may hold."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for part in get_args(annotation) for section in sections_in(part)]


def _known_keys(kind: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in kind.model_fields.items():
        sections = sections_in(field.annotation)
        if not sections:
            yield prefix + name
        for section in sections:
            yield from _known_keys(section, f"{prefix}{name}.")


def _hint(key: str, kind: type[Section]) -> str:
    known = set(_known_keys(kind))
    table, dot, name = key.rpartition(".")
    if key in known:
        return f" for this {table}.kind"
    close = difflib.get_close_matches(table + dot + _OTHER_TOOLS_NAMES.get(name, name), known, n=1, cutoff=0.75)
    return f"; did you mean {close[0]}?" if close else ""


def _key_at(location: tuple[int | str, ...], table: Any, missing: bool) -> str:
    """The dotted key of a fault, without the names that pydantic gives to the members of a union."""
    parts = []
    for part in location:
        if isinstance(table, dict) and part in table:
            parts.append(str(part))
            table = table[part]
    return ".".join([*parts, str(location[-1])] if missing else parts)


def updated(settings: S, changes: Mapping[str, Any]) -> S:
    """A validated copy with dotted keys changed."""
    return check(type(settings), merge(as_table(settings), nest(changes)), "settings")


def fill_auto(settings: S, choices: Mapping[str, Any]) -> S:
    """Take a value from `choices` for each setting that is still "auto"."""
    flat = flatten(as_table(settings))
    return updated(settings, {key: value for key, value in choices.items() if flat.get(key) == AUTO})


def as_table(settings: Section) -> Table:
    return settings.model_dump(mode="json", exclude_none=True)
