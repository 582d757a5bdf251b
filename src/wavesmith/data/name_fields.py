"""Finding the field of files' names, or the folder, that says whom or where each was recorded from.

A field is named by its place: "folder 1" holds the file, "field 2 of 3" is the second word of a name with at least
three, "field -1 of 3" is the last, and "start of field 1 of 1" is the 03 of 03a01Wa.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from statistics import mode

from wavesmith.data.formats.parts import part_named

NO_FIELD = "none"
FIELD = r"folder (?P<folder>[1-9])|(?P<start>start of )?field (?P<word>-?[1-9][0-9]*) of (?P<words>[0-9]+)"

_DATE = re.compile(r"(19|20)\d\d-?[01]\d-?[0-3]\d")
_WORD = re.compile(r"\d{4}-\d\d-\d\d|[^-_. ]+")
_START = re.compile(r"[^\W\d]*\d+(?=[^\W\d])|[^\W\d]+(?=\d)")
_NUMBERED = re.compile(r"(\D*?)[-_ ]?(\d+)")
_SUBJECT = re.compile(r"(speaker|spk|talker|actor|subject|subj|sub|participant|patient|person|site|id)[-_ ]?(\d+|\w)?")
_TAKE = re.compile(r"(take|rep|repeat|repetition|trial)\d*")
_MOST_FILES = 20_000
_MOST_FOLDERS = 3
_MOST_WORDS = 12
_NEARLY_ALL = 0.9
_REGULAR = 0.7
"""Of the names, those that must have as many words as is usual for their label. Free text does not."""
_REPEATED = 0.2
"""Of the files, those that must share their value with another."""
_CODES = 5


def value_of(field: str, name: str) -> str:
    """Empty if the name has no such field. Letter case makes no difference."""
    place = re.fullmatch(FIELD, field)
    if place is None:
        return ""
    if place["folder"]:
        folders = name.split("/")[-2::-1] if "/" in name else []
        return "".join(folders[int(place["folder"]) - 1 :][:1]).casefold()
    words = _words(name)
    number = int(place["word"])
    if len(words) < max(int(place["words"]), abs(number)):
        return ""
    word = words[number - 1 if number > 0 else number]
    if not place["start"]:
        return word
    start = _START.match(word)
    return start[0] if start else ""


def find_field(labels: Mapping[str, str], are_classes: bool = True) -> str | None:
    """The field that most likely names a subject, from each file's name and its label, which may be empty."""
    names = sorted(labels)
    # Runs of neighbours keep a subject's files together, where single files drawn from a large corpus would not.
    names = [name for row, name in enumerate(names) if row // 50 % (len(names) // _MOST_FILES + 1) == 0]
    columns = [
        _Column(field, [value_of(field, name) for name in names], [labels[name] for name in names])
        for field in _fields(names, labels)
    ]
    varying = [column for column in columns if len(column.counts) > 1 and not column.is_mixed]
    varying = [column for column in varying if not column.is_label(are_classes)]
    if _are_crossed_codes(names, varying):
        return max(varying, key=lambda column: len(column.counts)).field
    ranks = {column.field: _rank(column, columns, varying) for column in varying if column.repeats}
    ranked = sorted((c for c in varying if ranks.get(c.field)), key=lambda column: ranks[column.field] or 0)
    # Two subjects are too few to hold one out. A field that cuts across them names something else.
    pairs: list[_Column] = []
    for column in ranked:
        if len(column.counts) == 2:
            pairs += [] if column.is_bare else [column]
        elif all(column.lies_within(pair) for pair in pairs):
            return column.field
    return None


@dataclass(frozen=True, eq=False)
class _Column:
    """One field of every name."""

    field: str
    values: list[str]
    labels: list[str]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.values))

    @property
    def is_folder(self) -> bool:
        return self.field.startswith("folder")

    @property
    def is_word(self) -> bool:
        return self.field.startswith("field")

    @property
    def is_bare(self) -> bool:
        """Whether its values are numbers or single letters."""
        return all(value.isdecimal() or len(value) == 1 for value in self.counts)

    @property
    def repeats(self) -> bool:
        shared = sum(count for count in self.counts.values() if count > 1)
        return self.counts.total() >= _NEARLY_ALL * len(self.values) and shared >= _REPEATED * len(self.values)

    @property
    def is_mixed(self) -> bool:
        """Whether it holds numbers in some names and words in others, and so is not one field at all."""
        kinds = (sum(map(is_kind, self.values)) for is_kind in (str.isdecimal, str.isalpha))
        return min(kinds) > (1 - _NEARLY_ALL) * len(self.values)

    def fits(self, pattern: re.Pattern[str]) -> bool:
        return bool(self.counts) and all(map(pattern.fullmatch, self.counts))

    def is_label(self, are_classes: bool) -> bool:
        """Whether it spells the labels out or, as a code for them would, has one value for each."""
        pairs = list(zip(self.values, self.labels, strict=True))
        if sum(value == label.casefold() for value, label in pairs) >= _NEARLY_ALL * len(pairs):
            return True
        spelt = sum(
            len(value) > 1 and value.isalpha() and value in _WORD.findall(own.casefold()) for value, own in pairs
        )
        if spelt > (1 - _NEARLY_ALL) * len(pairs):
            return True
        by_label = [values for values in _grouped(self.labels, self.values) if len(values) > 1]
        return are_classes and 0 < len(by_label) <= 2 * sum(len(set(values)) == 1 for values in by_label)

    def lies_within(self, other: "_Column") -> bool:
        return all(len(set(values)) == 1 for values in _grouped(self.values, other.values))


def _words(name: str) -> list[str]:
    file = name.rpartition("/")[2]
    return _WORD.findall((file.rpartition(".")[0] or file).casefold())


def _grouped(keys: Iterable[object], values: Iterable[object]) -> list[list[object]]:
    members = defaultdict(list)
    for key, value in zip(keys, values, strict=True):
        members[key].append(value)
    return list(members.values())


def _fields(names: list[str], labels: Mapping[str, str]) -> list[str]:
    """From the outermost folder to the end of the name."""
    fields = [f"folder {level}" for level in range(_MOST_FOLDERS, 0, -1)]
    words = list(map(_words, names))
    counts = sorted(map(len, words))
    by_label = _grouped(map(labels.get, names), map(len, words))
    if not (counts and all(counts)) or sum(max(Counter(own).values()) for own in by_label) < _REGULAR * len(names):
        return fields
    fewest = counts[int((1 - _NEARLY_ALL) * len(counts))]
    numbers = list(range(1, min(fewest, _MOST_WORDS) + 1))
    if len(set(map(mode, by_label))) > 1:  # a label of several words moves the fields after it
        numbers += [-number for number in reversed(numbers)]
    fields += [f"field {number} of {fewest}" for number in numbers]
    shapes = Counter(re.sub(r"\d+", "0", re.sub(r"\D+", "a", own[0])) for own in words)
    if max(shapes.values()) >= _NEARLY_ALL * len(names):
        fields.insert(_MOST_FOLDERS + 1, f"start of field 1 of {fewest}")
    return fields


def _are_crossed_codes(names: list[str], varying: list[_Column]) -> bool:
    """As in 03-01-06-01-02-01-12. Such names spell out a design, in which the subjects are the largest factor."""
    words = _words(names[0]) if names else []
    are_codes = len(words) >= _CODES and all(word.isdecimal() and len(word) == len(words[0]) for word in words)
    sizes = [len(column.counts) for column in varying if column.is_word]
    return are_codes and max(sizes, default=0) > 2 and prod(sizes) <= 2 * len(names)


def _rank(column: _Column, columns: list[_Column], varying: list[_Column]) -> int | None:
    """1 for what says that it is a subject, 2 for a name or id, 3 for a small number, 4 for a day. None for a take."""
    before = [other for other in columns[: columns.index(column)] if other.is_word and column.is_word]
    if column.fits(_SUBJECT) or (before and len(before[-1].counts) == 1 and before[-1].fits(_SUBJECT)):
        return 1
    if (
        column.fits(_TAKE)
        or all(map(part_named, column.counts))
        or (before and before[-1].fits(_TAKE) and column.is_bare)
    ):
        return None
    if column.fits(_DATE):
        return 4
    numbered = [match for match in map(_NUMBERED.fullmatch, column.counts) if match]
    prefixes = {match[1] for match in numbered}
    is_numbered = len(numbered) == len(column.counts) and len(prefixes) == 1
    is_small = column.is_bare and (not is_numbered or min(int(match[2]) for match in numbered) <= 1)
    if not column.is_word:
        return 3 if column.is_folder and is_small else 2
    # With fields counted from both ends, the last has a twin.
    is_last = [other for other in varying if other.is_word][-1].values == column.values
    is_time = any(other.fits(_DATE) for other in before) and column.is_bare
    counts_clips = len(set(zip(column.values, column.labels, strict=True))) == len(column.values)
    is_initial = is_numbered and len(min(prefixes)) == 1 and column is not columns[-1]  # as in p07_dog
    if is_time or (is_last and column.is_bare) or (is_numbered and counts_clips and not is_initial):
        return None
    ends_in_take = len(numbered) == len(column.counts) and (is_last or counts_clips) and not is_initial
    return 3 if is_small or ends_in_take else 2
