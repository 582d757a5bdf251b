"""ELAN's annotation files."""

from collections import Counter
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from wavesmith.data.formats.events import ITS_OWN, EventFile, checked, chosen_column
from wavesmith.data.formats.tables import column_name
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError

_ANNOTATIONS = "ANNOTATION/*"


def read_elan(path: Path, options: ReadOptions) -> EventFile:
    """The events are one tier's annotations. If no annotation has text, each tier is a class."""
    try:
        return _read(ElementTree.fromstring(path.read_bytes()), path, options)
    except OSError as error:
        raise WavesmithError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise WavesmithError(f"{path}: is cut short, or is not a file that ELAN saved ({error}).") from error


def _read(document: Element, path: Path, options: ReadOptions) -> EventFile:
    if document.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(document.tag)
    tiers = {tier.attrib["TIER_ID"]: tier.findall(_ANNOTATIONS) for tier in document.iter("TIER")}
    with_text = [column_name(name) for name, own in tiers.items() if any(map(_value, own))]
    chosen = chosen_column(list(map(column_name, tiers)), with_text, "tier", path, options)
    if chosen in map(column_name, tiers):
        tiers = {name: own for name, own in tiers.items() if column_name(name) == chosen}
    media = _media(document, path)
    # Times count from this point of the media file.
    origin = float(media.get("TIME_ORIGIN", 0))
    spans = _spans(document)
    marks = []
    for name, own in tiers.items():
        for annotation in own:
            where = f"{path}, tier {name}"
            span = spans.get(annotation.attrib["ANNOTATION_ID"])
            if span is None:
                raise WavesmithError(f"{where}: {_value(annotation)!r} has no times of its own. Choose another tier.")
            start, end = ((origin + milliseconds) / 1000 for milliseconds in span)
            marks.append(checked(start, end, _value(annotation) if with_text else name, where))
    return EventFile({ITS_OWN: marks}, media=unquote(media.get("RELATIVE_MEDIA_URL") or media.get("MEDIA_URL", "")))


def _value(annotation: Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE", "").strip()


def _media(document: Element, path: Path) -> dict[str, str]:
    """Of the linked files, one with the same name comes first, and then audio before video."""

    def rank(media: dict[str, str]) -> tuple[bool, bool]:
        return Path(unquote(media.get("MEDIA_URL", ""))).stem == path.stem, "audio" in media.get("MIME_TYPE", "")

    return max((media.attrib for media in document.iter("MEDIA_DESCRIPTOR")), key=rank, default={})


def _spans(document: Element) -> dict[str, tuple[float, float]]:
    """In milliseconds, by id. One that refers to another has that one's times, unless it is only a part of it."""
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    spans = {}
    for annotation in document.iter("ALIGNABLE_ANNOTATION"):
        start, end = (slots[annotation.get(name)] for name in ("TIME_SLOT_REF1", "TIME_SLOT_REF2"))
        if start and end:
            spans[annotation.attrib["ANNOTATION_ID"]] = float(start), float(end)
    parents: dict[str, str] = {}
    for tier in document.iter("TIER"):
        own = {a.attrib["ANNOTATION_ID"]: a.attrib["ANNOTATION_REF"] for a in tier.iter("REF_ANNOTATION")}
        children = Counter(own.values())
        parents |= {name: parent for name, parent in own.items() if children[parent] == 1}
    while found := {name: spans[parent] for name, parent in parents.items() if parent in spans and name not in spans}:
        spans |= found
    return spans
