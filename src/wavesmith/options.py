"""Typed options. One TypedDict gives a command's flags, a function's keywords and a server's fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from wavesmith.errors import WavesmithError


@dataclass(frozen=True)
class Flag:
    """What an option's annotation says of it, beside its type."""

    meaning: str
    metavar: str | None = None
    least: float = -math.inf
    most: float = math.inf
    is_strict: bool = False
    """Whether the bounds themselves are out of range."""
    has_negative: bool = False
    """Whether a switch can be turned off too, with --no- before its name."""
    repeats: bool = False
    """Whether the flag may be given several times, to make a list."""
    alone: str | None = None
    """Its value where the flag is given with none, if it may be."""

    def admits(self, number: float) -> bool:
        if self.is_strict:
            return self.least < number < self.most
        return math.isfinite(number) and self.least <= number <= self.most

    @property
    def range(self) -> str:
        if self.most == math.inf:
            return f"from {self.least:g} up" if self.least > -math.inf else "that is finite"
        return (
            f"between {self.least:g} and {self.most:g}" if self.is_strict else f"from {self.least:g} to {self.most:g}"
        )


class Option(NamedTuple):
    name: str
    kind: type
    """bool, int or float. Anything else is text on the command line."""
    choices: tuple[str, ...]
    flag: Flag

    @property
    def spelling(self) -> str:
        return as_flag(self.name)


@cache
def options_of(declared: type) -> dict[str, Option]:
    """Each key of the TypedDict is `Annotated[TYPE, Flag(...)]`."""
    options = {}
    for name, annotation in get_type_hints(declared, include_extras=True).items():
        kind, flag = get_args(annotation)
        members = [kind] if get_origin(kind) in (None, Literal) else get_args(kind)
        first = next(member for member in members if member is not NoneType)
        choices = get_args(first) if get_origin(first) is Literal else ()
        options[name] = Option(name, first if first in (bool, int, float) else str, choices, flag)
    return options


def check_options(declared: type, given: Mapping[str, Any]) -> None:
    """None leaves an option at its default."""
    known = options_of(declared)
    for name, value in given.items():
        if name not in known:
            raise WavesmithError(f"There is no option {name} here. Choose from {', '.join(known) or 'none'}.")
        if value is not None and (expected := _unmet(known[name], value)):
            raise WavesmithError(f"{known[name].spelling} {value}: expected {expected}.")


def only(declared: type, given: Mapping[str, Any]) -> Any:
    """Those of the given options that this TypedDict has, with NumPy's numbers as Python's."""
    known = options_of(declared)
    return {
        name: value if known[name].kind is str else known[name].kind(value)
        for name, value in given.items()
        if name in known and value is not None
    }


def _unmet(option: Option, value: Any) -> str | None:
    if option.choices and value not in option.choices:
        return f"one of {', '.join(option.choices)}"
    if option.kind is bool and value not in (True, False):
        return "True or False"
    if option.kind is int and not (isinstance(value, Integral) and option.flag.admits(int(value))):
        return f"a whole number {option.flag.range}"
    if option.kind is float and not (isinstance(value, Real) and option.flag.admits(float(value))):
        return f"a number {option.flag.range}"
    return None


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
