"""ELAN's annotation files."""

import mimetypes
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from wavesmith.data.formats.events import ITS_OWN, EventFile, checked, chosen_column
from wavesmith.data.formats.tables import column_name
from wavesmith.data.formats.tiers import Tiers, unmarked
from wavesmith.data.recording import ReadOptions
from wavesmith.errors import WavesmithError

_ANNOTATIONS = "ANNOTATION/*"
_TYPE = "default-lt"
_DOCUMENT = {
    "AUTHOR": "",
    "DATE": "1970-01-01T00:00:00Z",  # It is required, and a fixed one lets the same result give the same file.
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def elan_text(tiers: Tiers, media: Path, out: Path) -> str:
    """In version 3.0 of the format, whose times are whole milliseconds. `out` is where it will be saved."""
    document = Element("ANNOTATION_DOCUMENT", _DOCUMENT)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    kind = "audio/x-wav" if media.suffix.lower() == ".wav" else mimetypes.guess_type(media.name)[0] or "audio/*"
    link = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=media.absolute().as_uri(), MIME_TYPE=kind)
    if media.absolute().anchor == out.absolute().anchor:
        relative = Path(os.path.relpath(media, out.parent)).as_posix()
        link.set("RELATIVE_MEDIA_URL", quote(os.fsencode(relative if relative.startswith("../") else f"./{relative}")))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(sum(map(len, tiers.values())))
    order = SubElement(document, "TIME_ORDER")
    slots: list[tuple[float, str, Element]] = []
    for name, annotations in tiers.items():
        tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=name)
        for own in annotations:
            entry = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION")
            entry.set("ANNOTATION_ID", f"a{len(slots) // 2 + 1}")
            SubElement(entry, "ANNOTATION_VALUE").text = own.name
            slots += [(own.start, "TIME_SLOT_REF1", entry), (own.end, "TIME_SLOT_REF2", entry)]
    for number, (seconds, edge, entry) in enumerate(sorted(slots, key=lambda slot: slot[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(round(1000 * seconds)))
        entry.set(edge, f"ts{number}")
    SubElement(document, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true")
    ElementTree.indent(document)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(document, "unicode")}\n'


def read_elan(path: Path, options: ReadOptions) -> EventFile:
    """The events are one tier's annotations. If no annotation has text, each tier is a class."""
    with _opened(path) as document:
        tiers = _tiers(document)
        names = {name: column_name(unmarked(name).name) for name in tiers}
        with_text = list(dict.fromkeys(names[name] for name, own in tiers.items() if any(map(_value, own))))
        chosen = chosen_column(list(dict.fromkeys(names.values())), with_text, "tier", path, options)
        if chosen in names.values():
            tiers = {name: own for name, own in tiers.items() if names[name] == chosen}
        marks = [
            mark if with_text else checked(mark.start, mark.end, unmarked(name).name, str(path))
            for name, own in _timed(tiers, document, path).items()
            for mark in own
        ]
        return EventFile({ITS_OWN: marks}, media=_media_path(document, path))


def read_elan_tiers(path: Path) -> tuple[Tiers, str]:
    """Every tier, and the path of the linked recording."""
    with _opened(path) as document:
        return _timed(_tiers(document), document, path), _media_path(document, path)


@contextmanager
def _opened(path: Path) -> Iterator[Element]:
    try:
        document = ElementTree.fromstring(path.read_bytes())
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(document.tag)
        yield document
    except OSError as error:
        raise WavesmithError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise WavesmithError(f"{path}: is cut short, or is not a file that ELAN saved ({error}).") from error


def _tiers(document: Element) -> dict[str, list[Element]]:
    return {tier.attrib["TIER_ID"]: tier.findall(_ANNOTATIONS) for tier in document.iter("TIER")}


def _timed(tiers: dict[str, list[Element]], document: Element, path: Path) -> Tiers:
    # Times count from this point of the media file.
    origin = float(_media(document, path).get("TIME_ORIGIN", 0))
    spans = _spans(document)
    timed: Tiers = {name: [] for name in tiers}
    for name, own in tiers.items():
        for annotation in own:
            where = f"{path}, tier {name}"
            span = spans.get(annotation.attrib["ANNOTATION_ID"])
            if span is None:
                raise WavesmithError(f"{where}: {_value(annotation)!r} has no times of its own. Choose another tier.")
            start, end = ((origin + milliseconds) / 1000 for milliseconds in span)
            timed[name].append(checked(start, end, _value(annotation), where))
    return timed


def _media_path(document: Element, path: Path) -> str:
    media = _media(document, path)
    return unquote(media.get("RELATIVE_MEDIA_URL") or media.get("MEDIA_URL", ""))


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
