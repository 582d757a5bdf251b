"""Warnings as data, and messages in the words of whoever called.

A message is written with the flags of the command line. Python and HTTP callers get their own names for them.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

_USES_FLAGS = ContextVar("uses_flags", default=False)
# A whole command stays as it is, since any caller can run it. So does a flag-like part of a file's name.
_COMMAND_OR_FLAG = re.compile(r"\bwavesmith [a-z]+[^`\n]*|(?<![\w/\\.-])--(?P<flag>[a-z][a-z0-9-]*)(?![\w/\\-]|\.\w)")
_KEYWORDS = {
    "set": "settings",
    "search": "space",
    "no-trim": "trim=False",
    "no-audio": "audio=False",
    "no-browser": "browser=False",
}


@contextmanager
def flags_named(is_named: bool = True) -> Iterator[None]:
    """Within this, messages keep their flags."""
    token = _USES_FLAGS.set(is_named)
    try:
        yield
    finally:
        _USES_FLAGS.reset(token)


def in_callers_words(message: str) -> str:
    return message if _USES_FLAGS.get() else _COMMAND_OR_FLAG.sub(_as_keyword, message)


def _as_keyword(match: re.Match[str]) -> str:
    flag = match["flag"]
    return f"`{_KEYWORDS.get(flag, flag.replace('-', '_'))}`" if flag else match[0]


class Notice(str):
    """A warning. It is its own text, and its `kind` lets a program tell it from others, whatever the wording."""

    kind: str
    """Such as damage, leak, no_speech or threshold."""
    written: str
    """The text with its flags, which is what is stored."""

    def __new__(cls, kind: str, written: str) -> Self:
        notice = super().__new__(cls, in_callers_words(written))
        notice.kind = kind
        notice.written = written
        return notice

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.kind, self.written)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        """A stored result keeps the kinds of its warnings."""
        from pydantic_core import core_schema

        as_pair = core_schema.plain_serializer_function_ser_schema(lambda notice: [notice.kind, notice.written])
        return core_schema.no_info_plain_validator_function(lambda pair: cls(*pair), serialization=as_pair)


def as_notice(warning: str, kind: str) -> Notice:
    """A warning that has a kind keeps it."""
    return warning if isinstance(warning, Notice) else Notice(kind, warning)
