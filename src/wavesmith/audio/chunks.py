"""WAV, RF64, Wave64 and AIFF files whose headers mislead: about where the sound ends, or about its rate.

A recorder writes the sound's length last, so a crash leaves an old one. A bat detector may slow its sound down, and
say so only in a GUANO chunk. FFmpeg is shown such a file with its header put right.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal, NamedTuple

_SLACK_BYTES = 512
"""Writers miscount their own header, and disks pad a file."""
_TAIL_BYTES = 1 << 20
_MOST_CHUNKS = 1000
_UNKNOWN_SIZES = (range(0x7FFF0000, 0x80000100), range(0xFFFF0000, 1 << 32), range(1 << 62, 1 << 64))
"""What programs state when they write to a pipe."""
_NAME = re.compile(rb"[ -~]{4}")
_METADATA = re.compile(
    rb"LIST|list|id3 |ID3 |guan|wamd|bext|iXML|axml|cue |smpl|inst|acid|cart|_PMX|JUNK|junk|PAD |FLLR|PEAK|levl|"
    rb"MARK|COMT|ANNO|NAME|AUTH|APPL|INST|COMM|RIFF"
)
_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX")
_OLD_TAG_BYTES = 128
_EXPANSION = re.compile(rb"^[ \t]*TE[ \t]*:[ \t]*(\d{1,4}(?:\.\d+)?)[ \t\r\0]*$", re.MULTILINE)


class _Dialect(NamedTuple):
    order: Literal["little", "big"] = "little"
    sound: bytes = b"data"
    name_bytes: int = 4
    size_bytes: int = 4
    counted_header: int = 0
    """The bytes of a chunk's own header that its size includes."""
    alignment: int = 2

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes


_DIALECTS = {
    b"RIFF": _Dialect(),
    b"RF64": _Dialect(),
    b"BW64": _Dialect(),
    b"RIFX": _Dialect("big"),
    b"FORM": _Dialect("big", b"SSND"),
    b"riff": _Dialect(name_bytes=16, size_bytes=8, counted_header=24, alignment=8),
}


class _Chunk(NamedTuple):
    name: bytes
    start: int
    """Of its content."""
    size: int


@dataclass
class Repair:
    """It is needed only if it has patches."""

    end: int = 0
    patches: dict[int, bytes] = field(default_factory=dict)
    """By their place in the file."""
    warning: str = ""


def find_repair(file: BinaryIO, highest_rate: int) -> Repair:
    file.seek(0)
    dialect = _DIALECTS.get(file.read(4))
    return _ChunkedFile(file, dialect).repair(highest_rate) if dialect else Repair()


def guano_text(file: BinaryIO) -> str:
    """Empty if the file has no GUANO chunk."""
    file.seek(0)
    dialect = _DIALECTS.get(file.read(4))
    return _ChunkedFile(file, dialect).guano() if dialect else ""


class _ChunkedFile:
    def __init__(self, file: BinaryIO, dialect: _Dialect) -> None:
        self._file = file
        self._dialect = dialect
        self._size = file.seek(0, io.SEEK_END)
        self._repair = Repair(self._size)

    def repair(self, highest_rate: int) -> Repair:
        dialect = self._dialect
        chunks = {}
        for chunk in self._chunks(dialect.header_bytes + dialect.name_bytes):
            chunks[chunk.name] = chunk
            if chunk.name == dialect.sound:
                break
        else:
            return self._repair
        sound = chunks[dialect.sound]
        if b"ds64" in chunks:
            sound = sound._replace(size=self._number(chunks[b"ds64"].start + 8, 8))
        end, metadata = self._real_end(sound)
        if end != sound.start + sound.size:
            self._end_sound_at(end, sound, chunks)
        chunks |= {chunk.name: chunk for chunk in self._chunks(metadata)}
        if b"RIFF" in chunks:
            self._repair.warning = "has another WAV file joined to its end, which was not read"
        if b"guan" in chunks and b"fmt " in chunks:
            self._undo_expansion(chunks[b"guan"], chunks[b"fmt "], highest_rate)
        return self._repair

    def guano(self) -> str:
        chunks = self._chunks(self._dialect.header_bytes + self._dialect.name_bytes)
        found = next((chunk for chunk in chunks if chunk.name == b"guan"), None)
        return self._read(found.start, min(found.size, _TAIL_BYTES)).decode(errors="replace") if found else ""

    def _real_end(self, sound: _Chunk) -> tuple[int, int]:
        """Where the sound ends, and where the chunks after it begin."""
        stated = sound.start + sound.size
        # Some writers leave out the padding after a chunk of odd size.
        for place in (self._after(sound), stated):
            if place < self._size and (_METADATA.match(self._read(place, 4)) or self._is_metadata_to_the_end(place)):
                return stated, place
        if abs(self._size - stated) < _SLACK_BYTES or (stated < self._size and self._is_blank_from(stated)):
            return stated, self._size
        first = max(stated if stated < self._size else sound.start, self._size - _TAIL_BYTES)
        tail = self._read(first, _TAIL_BYTES)
        places = [first + match.start() for pattern in (_METADATA, _TAG) for match in pattern.finditer(tail)]
        places = [*sorted(places)[-_MOST_CHUNKS:], self._size - _OLD_TAG_BYTES]
        end = next((place for place in places if place >= first and self._is_metadata_to_the_end(place)), self._size)
        return end, end

    def _is_metadata_to_the_end(self, place: int) -> bool:
        """Sound may look like one chunk by chance, but not like a chain of them that ends with the file."""
        for chunk in self._chunks(place):
            if self._is_tag(place):
                return True
            place = self._after(chunk)
        return 0 <= place - self._size < self._dialect.alignment or self._is_tag(place)

    def _is_tag(self, place: int) -> bool:
        """Of the kinds that music players append to any file."""
        start = self._read(place, 8)
        return bool(_TAG.match(start)) or (start.startswith(b"TAG") and place == self._size - _OLD_TAG_BYTES)

    def _is_blank_from(self, place: int) -> bool:
        return not any(self._read(start, _TAIL_BYTES).strip(b"\0") for start in range(place, self._size, _TAIL_BYTES))

    def _end_sound_at(self, end: int, sound: _Chunk, chunks: dict[bytes, _Chunk]) -> None:
        dialect = self._dialect
        size = end - sound.start
        self._repair.end = end
        self._patch(dialect.name_bytes, dialect.size_bytes, end - dialect.header_bytes + dialect.counted_header)
        if b"ds64" in chunks:
            self._patch(chunks[b"ds64"].start + 8, 8, size)
        else:
            self._patch(sound.start - dialect.size_bytes, dialect.size_bytes, size + dialect.counted_header)
        if b"COMM" in chunks:  # AIFF counts its frames too, between its channels and its bits
            start = chunks[b"COMM"].start
            self._patch(start + 2, 4, 8 * size // max(self._number(start, 2) * self._number(start + 6, 2), 1))
        if sound.size < size:
            self._repair.warning = (
                f"has a wrong header, which states {sound.size:,} of its {size:,} bytes of sound. All were read"
            )
        elif sound.size > size and not any(sound.size in sizes for sizes in _UNKNOWN_SIZES):
            self._repair.warning = f"is cut short: it holds {size:,} of the {sound.size:,} bytes that its header states"

    def _undo_expansion(self, guano: _Chunk, form: _Chunk, highest_rate: int) -> None:
        stated = _EXPANSION.search(self._read(guano.start, min(guano.size, _TAIL_BYTES)))
        factor = float(stated[1]) if stated else 1
        # A rate that would pass the limit is the real one already: a converter has left the tag behind.
        if factor > 1 and self._number(form.start + 4, 4) * factor <= highest_rate:
            for place in (form.start + 4, form.start + 8):  # samples and bytes a second
                self._patch(place, 4, round(self._number(place, 4) * factor))

    def _chunks(self, place: int) -> Iterator[_Chunk]:
        dialect = self._dialect
        for _ in range(_MOST_CHUNKS):
            header = self._read(place, dialect.header_bytes)
            if len(header) < dialect.header_bytes or not _NAME.match(header):
                return
            size = max(int.from_bytes(header[dialect.name_bytes :], dialect.order) - dialect.counted_header, 0)
            chunk = _Chunk(header[:4], place + dialect.header_bytes, size)
            yield chunk
            place = self._after(chunk)

    def _after(self, chunk: _Chunk) -> int:
        return chunk.start + chunk.size + -chunk.size % self._dialect.alignment

    def _read(self, place: int, count: int) -> bytes:
        self._file.seek(min(place, self._size))
        return self._file.read(count)

    def _number(self, place: int, count: int) -> int:
        return int.from_bytes(self._read(place, count), self._dialect.order)

    def _patch(self, place: int, count: int, number: int) -> None:
        """The highest number that fits tells FFmpeg to read to the end."""
        self._repair.patches[place] = min(number, 256**count - 1).to_bytes(count, self._dialect.order)


class RepairedFile(io.RawIOBase):
    """A file as it should have been written. The file itself is not changed."""

    def __init__(self, file: BinaryIO, repair: Repair) -> None:
        self._file = file
        self._repair = repair
        file.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self._file.seek(self._repair.end + offset)
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._file.tell()
        content = bytearray(self._file.read(max(min(len(buffer), self._repair.end - start), 0)))
        for place, patch in self._repair.patches.items():
            for index, byte in enumerate(patch, place - start):
                if 0 <= index < len(content):
                    content[index] = byte
        buffer[: len(content)] = content
        return len(content)
