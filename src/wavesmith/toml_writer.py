"""Settings as TOML, with each one's meaning as a comment."""

import tomlkit
from tomlkit.items import Item

from wavesmith.settings import Section, as_table


def to_toml(settings: Section) -> str:
    document = tomlkit.document()
    _fill(document, settings)
    return tomlkit.dumps(document)


def _fill(table: tomlkit.TOMLDocument | tomlkit.items.Table, section: Section) -> None:
    values = as_table(section)
    children = {name: value for name, value in section if _is_table(value)}
    for name, field in type(section).model_fields.items():
        if name in children:
            continue
        for line in (field.description or "").splitlines():
            table.add(tomlkit.comment(line))
        if name in values:
            table.add(name, _inline(values[name]))
        else:
            table.add(tomlkit.comment(f"{name} ="))
    for name, child in children.items():
        table.add(name, _as_table(child))


def _is_table(value: object) -> bool:
    return isinstance(value, Section) or (isinstance(value, dict) and any(map(_is_table, value.values())))


def _as_table(value: Section | dict[str, Section]) -> Item:
    table = tomlkit.table()
    if isinstance(value, Section):
        _fill(table, value)
    else:
        for name, section in value.items():
            table.add(name, _as_table(section))
    return table


def _inline(value: object) -> Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return tomlkit.item(value)
