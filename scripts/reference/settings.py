"""docs/settings.md, from the settings' own definitions and the presets."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from reference.markdown import one_line, opening, table
from wavesmith.settings import Section, check, sections_in
from wavesmith.tasks.common.training_spec import TrainingSpec
from wavesmith.tasks.registry import TASKS

_INTRODUCTION = """\
A run takes its settings from a **preset**: `fast`, unless `--preset` or [`--init`](training.md#starting-from-a-model)
chooses another. Change one with `--set optimiser.rate=0.002`, or many in a TOML file given to `--config`.
`wavesmith config TASK --preset NAME` prints such a file.

[Presets](#presets) has the values in which each task's presets depart from the base values. The sections after it have
every key, with its range and meaning. A base value that is marked † is changed by some preset. `"auto"` is decided
when the run starts, and written to its `config.toml`. The [glossary](glossary.md) explains the terms."""
_PRESETS = """\
## Presets

Each cell is the value that a run gets. An empty cell is a key that the preset's kind of table lacks. *init* is
taken from the `--init` model, whose network replaces the preset's. Keys that are not listed have their base values, and
`wavesmith config` prints long lists in full.
"""
_LONGEST_VALUE = 80
_NOUNS = {"integer": "whole number", "number": "number", "string": "text", "boolean": "true or false"}


class Value(NamedTuple):
    section: type[Section]
    name: str
    value: Any

    @property
    def is_base(self) -> bool:
        return self.value == _base_value(self.section.model_fields[self.name])


def page() -> str:
    specs = {name: task.training() for name, task in TASKS.items()}
    presets = {name: _preset_values(spec) for name, spec in specs.items()}
    values = [value for task in presets.values() for preset in task.values() for value in preset.values()]
    changed = {(value.section, value.name) for value in values if not value.is_base}
    parts = [opening("Settings", _INTRODUCTION), _PRESETS]
    for task, spec in specs.items():
        parts += [f"### Presets of `{task}`\n", _preset_table(spec, presets[task])]
    for title, sections in _chapters(specs).items():
        parts.append(f"## {title}\n")
        parts += [_section_text(section, paths, changed) for section, paths in sections.items()]
    return "\n".join(parts)


def _preset_values(spec: TrainingSpec[Any]) -> dict[str, dict[str, Value]]:
    names = sorted(spec.presets, key=lambda name: (name != "fast", name))
    presets = {name: dict(_values(check(spec.settings, spec.preset(name), name))) for name in names}
    return {
        name: {key: value for key, value in values.items() if not _is_from_init(spec, name, key)}
        for name, values in presets.items()
    }


def _is_from_init(spec: TrainingSpec[Any], preset: str, key: str) -> bool:
    tables = spec.presets[preset]
    top = key.partition(".")[0]
    return "encoder" not in tables and top in spec.network_tables and top not in tables


def _values(section: Section, prefix: str = "") -> Iterator[tuple[str, Value]]:
    for name, value in section:
        if isinstance(value, Section):
            yield from _values(value, f"{prefix}{name}.")
        elif isinstance(value, dict) and sections_in(type(section).model_fields[name].annotation):
            for member, inner in value.items():
                yield from _values(inner, f"{prefix}{name}.{member}.")
        else:
            yield prefix + name, Value(type(section), name, value)


def _preset_table(spec: TrainingSpec[Any], presets: dict[str, dict[str, Value]]) -> str:
    def cell(preset: str, key: str) -> str:
        if key in presets[preset]:
            return _shown(presets[preset][key].value)
        return "*init*" if _is_from_init(spec, preset, key) else ""

    pairs = [pair for values in presets.values() for pair in values.items()]
    keys = dict.fromkeys(key for key, value in pairs if value.name == "kind" or not value.is_base)
    tables = list(dict.fromkeys(key.rpartition(".")[0] for key in keys))
    order = list(spec.settings.model_fields)

    def place(key: str) -> tuple[int, int, bool]:
        path, _, name = key.rpartition(".")
        return order.index(path.partition(".")[0]), tables.index(path), name != "kind"

    rows = [[f"`{key}`", *(cell(preset, key) for preset in presets)] for key in sorted(keys, key=place)]
    return table(["Key", *(f"`{preset}`" for preset in presets)], rows)


def _chapters(specs: dict[str, TrainingSpec[Any]]) -> dict[str, dict[type[Section], dict[str, FieldInfo]]]:
    """Each kind of table stands once, under the tasks that have it, with its paths."""
    paths: dict[type[Section], dict[str, FieldInfo]] = defaultdict(dict)
    tasks: dict[type[Section], dict[str, None]] = defaultdict(dict)
    for task, spec in specs.items():
        for section, path, field in _tables(spec.settings):
            paths[section][path] = field
            tasks[section][f"`{task}`"] = None
    chapters: dict[str, dict[type[Section], dict[str, FieldInfo]]] = defaultdict(dict)
    for section in sorted(paths, key=lambda section: -len(tasks[section])):
        title = "Every task" if len(tasks[section]) == len(specs) else f"For {', '.join(tasks[section])}"
        chapters[title][section] = paths[section]
    return chapters


def _tables(parent: type[Section], prefix: str = "") -> Iterator[tuple[type[Section], str, FieldInfo]]:
    for name, field in parent.model_fields.items():
        path = prefix + name + (".NAME" if name == "workers" else "")
        for section in sections_in(field.annotation):
            if "kind" in section.model_fields or _keys(section):
                yield section, path, field
            yield from _tables(section, f"{path}.")


def _keys(section: type[Section]) -> dict[str, FieldInfo]:
    def is_table(field: FieldInfo) -> bool:
        return bool(sections_in(field.annotation)) and not isinstance(field.default, tuple)

    return {name: field for name, field in section.model_fields.items() if name != "kind" and not is_table(field)}


def _section_text(section: type[Section], paths: dict[str, FieldInfo], changed: set[tuple[type[Section], str]]) -> str:
    title = ", ".join(f"`[{path}]`" for path in paths)
    if kind := section.model_fields.get("kind"):
        title += " with `kind` " + " or ".join(f"`{name}`" for name in get_args(kind.annotation))
        notes = [one_line(kind.description).removesuffix(" Other kinds have other keys.")]
    else:
        notes = [
            f"`{path}`: " * (len(paths) > 1) + one_line(field.description)
            for path, field in paths.items()
            if not isinstance(field.default, tuple)
        ]
    schemas = section.model_json_schema()["properties"]
    rows = [
        (
            f"`{name}`",
            _shown(_base_value(field), "required" if field.is_required() else "unset")
            + " †" * ((section, name) in changed),
            _range(schemas[name]),
            field.description or "",
        )
        for name, field in _keys(section).items()
    ]
    keys = [table(("Key", "Base value", "Range", "Meaning"), rows)] if rows else []
    return "\n".join([f"### {title}\n", *(f"{note}\n" for note in notes if note), *keys])


def _base_value(field: FieldInfo) -> Any:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def _shown(value: Any, absent: str = "unset") -> str:
    if value is None:
        return absent
    text = json.dumps(to_jsonable_python(value, exclude_none=True))
    return f"`{text}`" if len(text) <= _LONGEST_VALUE else f"{len(value)} entries"


def _range(schema: dict[str, Any]) -> str:
    if members := schema.get("anyOf"):
        bounds = {key: value for key, value in schema.items() if key != "anyOf"}
        return ", or ".join(_range(bounds | member) for member in members if member.get("type") != "null")
    if "const" in schema or "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return f"list of {len(schema['prefixItems'])}: {_range(schema['prefixItems'][0])}"
    if schema.get("type") == "array":
        return f"list: {_range(schema['items'])}"
    step = f", in steps of {schema['multipleOf']}" if "multipleOf" in schema else ""
    return f"{_NOUNS.get(schema.get('type', ''), 'table')} {_bounds(schema)}".strip() + step


def _bounds(schema: dict[str, Any]) -> str:
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}
    return ", ".join(f"{word} {schema[key]:.12g}" for key, word in words.items() if key in schema).replace(
        ", up", " up"
    )
