"""The kinds of warning that limit what a figure shows, and how figures keep those kinds when they are stored."""

import re
from collections.abc import Mapping
from typing import Any

from wavesmith.notices import Notice, as_notice

LEAK = "leak"
NO_GROUPS = "no_groups"
ONE_SESSION = "one_session"
CONFIRMED_ONLY = "confirmed_only"

_CAVEATS = {
    LEAK: "leaked: the model has met some of this data",
    CONFIRMED_ONLY: "leaves out the rows that a review marked wrong",
    NO_GROUPS: "may not hold for new subjects",
    ONE_SESSION: "may not hold for new sessions",
}
_KINDS = "warning_kinds"
_OTHER = "data"
# Formats 1 and 2 stored warnings as bare text, in these words.
_OLD_WORDINGS = {
    LEAK: re.compile(
        r"so the figures flatter (it|the model)\.$|may share reads with training|is in the training labels"
        r"|takes other times of the training recordings"
    ),
    NO_GROUPS: re.compile(r"clips have no groups, so"),
    ONE_SESSION: re.compile(r"has two known sessions"),
}


def notices_of(figures: Mapping[str, Any]) -> list[Notice]:
    """The warnings of these figures, whether they are fresh or stored."""
    warnings = figures.get("warnings", [])
    kinds = figures.get(_KINDS, [])
    if len(kinds) != len(warnings):
        kinds = [next((kind for kind, words in _OLD_WORDINGS.items() if words.search(w)), _OTHER) for w in warnings]
    return list(map(as_notice, warnings, kinds))


def with_kinds(figures: dict[str, Any]) -> dict[str, Any]:
    """For a caller: each warning is a notice, and `warning_kinds` has their kinds, which JSON would lose."""
    if "warnings" not in figures:
        return figures
    notices = notices_of(figures)
    return figures | {"warnings": notices, _KINDS: [notice.kind for notice in notices]}


def as_stored(figures: dict[str, Any]) -> dict[str, Any]:
    """Like `with_kinds`, in plain types, and in the words of the command line."""
    if "warnings" not in figures:
        return figures
    return with_kinds(figures) | {"warnings": [notice.written for notice in notices_of(figures)]}


def is_leaked(figures: Mapping[str, Any]) -> bool:
    return any(notice.kind == LEAK for notice in notices_of(figures))


def caveat(figures: Mapping[str, Any]) -> str:
    """The words that must stand beside the headline figure, if any."""
    kinds = {notice.kind for notice in notices_of(figures)}
    return next((words for kind, words in _CAVEATS.items() if kind in kinds), "")
