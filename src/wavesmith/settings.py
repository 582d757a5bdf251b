"""Typed settings: layering presets, files and overrides, and writing them as commented TOML."""

import difflib
import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from wavesmith.errors import WavesmithError
from wavesmith.files import read_text

Table = dict[str, Any]
Auto = Literal["auto"]
AUTO: Auto = "auto"


class Whole(dict[str, Any]):
    """A table that replaces the one below it, rather than add to it."""


class Section(BaseModel):
    """One table of settings. A field's docstring becomes its comment in the TOML."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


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
                close = difflib.get_close_matches(key, flatten(table).keys() - {key}, n=1)
                cause = "no such setting" + "".join(f"; did you mean {name}?" for name in close)
            faults.setdefault(key, cause)
        lines = "".join(f"\n  {key or 'settings'}: {cause}" for key, cause in faults.items())
        raise WavesmithError(f"{source}: wrong settings (`wavesmith config TASK` lists all):{lines}") from None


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


def to_toml(settings: Section) -> str:
    return "\n".join(_toml_lines(settings, "")).strip() + "\n"


def _toml_lines(section: Section, prefix: str) -> Iterator[str]:
    table = as_table(section)
    children = {name: value for name, value in section if isinstance(value, Section)}
    named = {name: value for name, value in section if isinstance(value, dict) and _holds_sections(value)}
    children |= {f"{name}.{key}": child for name, value in named.items() for key, child in value.items()}
    for name, field in type(section).model_fields.items():
        if name not in children and name not in named:
            yield from (f"# {line}" for line in (field.description or "").splitlines())
            yield f"{name} = {_toml_value(table[name])}" if name in table else f"# {name} ="
    for name, child in children.items():
        yield from ("", f"[{prefix}{name}]")
        yield from _toml_lines(child, f"{prefix}{name}.")


def _holds_sections(table: Table) -> bool:
    return any(isinstance(value, Section) for value in table.values())


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
