"""Writing label files: one file for one recording, or a folder that mirrors the recordings' folders."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wavesmith.apps.exchange.sheets import Sheet, has_turns
from wavesmith.apps.exchange.texts import ENDINGS, format_of, text_of, with_band
from wavesmith.audio.decode import AudioFile
from wavesmith.data.formats.heard import read_record, writing_record
from wavesmith.data.formats.rttm import as_field
from wavesmith.data.recording import Recording
from wavesmith.digests import new_hasher
from wavesmith.errors import WavesmithError, some_of
from wavesmith.ledger import LEDGER
from wavesmith.notices import Notice
from wavesmith.output_folders import refuse_inside
from wavesmith.outputs import Guard, OutputRefused

STORE = ".results.wavesmith"
EDITORS = ("audacity", "raven", "elan", "praat")

_REGIONS = ".uem"
_SAMPLE_BYTES = 16_384
_THE_USERS = ("edited", "foreign")
_ANY_RECORDING = "labels"
"""The owner of a file that the user named. With an owner, the guard takes an emptied file for a correction."""

Named = tuple[str, str]
"""A sheet's name, and the path of its audio."""


@dataclass(frozen=True)
class LabelFiles:
    out: Path
    formats: tuple[str, ...]
    is_folder: bool
    columns: Sequence[str]
    """Those that a table of the same result has, between `path` and `source_path`."""
    facts: dict[str, Any]
    """For the record of such a table."""

    def paths(self, name: str) -> list[str]:
        return [f"{self.out}/{name}{ENDINGS[kind]}" for kind in self.formats] if self.is_folder else [str(self.out)]

    def claim(self, named: Iterable[Named], guard: Guard) -> None:
        owners: dict[int, int] = {}  # Hashes keep this small for millions of files.
        for name, audio in named:
            if owners.setdefault(hash(name.casefold() if self.is_folder else ""), hash(audio)) != hash(audio):
                if self.is_folder:
                    raise WavesmithError(f"Several recordings would have label files named {name}. Write a .csv file.")
                raise WavesmithError(
                    f"--out {self.out}: can hold only one recording. For several, give a folder as --out, "
                    f"with --format {self.formats[0]}."
                )
            if self.is_folder:
                self._corrected(name, _owners(audio), guard)
        if not self.is_folder:
            guard.claim(self.out, _ANY_RECORDING)

    def write(self, sheets: Iterable[Sheet], guard: Guard, failed: Iterable[Named] = ()) -> tuple[int, list[Notice]]:
        """Returns the number of marks written, and warnings. The `failed` recordings lose their older files."""
        if self.is_folder:
            self.out.mkdir(parents=True, exist_ok=True)
        earlier = {line[0]: line for line in read_record(self.out, list)[1]} if self.is_folder else {}
        count = 0
        kept = []
        with writing_record(self.out, {**self.facts, "columns": self.columns}) as record:
            for sheet in map(with_band, sheets) if "raven" in self.formats else sheets:
                if corrected := self._write_sheet(sheet, guard):
                    kept.append(corrected)
                    earlier.setdefault(sheet.name, sheet.as_json())
                else:
                    count += len(sheet.marks)
                    earlier.pop(sheet.name, None)
                    record(sheet.as_json())
            for name, audio in failed if self.is_folder else ():
                if not self._corrected(name, _owners(audio), guard):
                    self._replace(name, _owners(audio), {}, guard)
            for line in earlier.values():
                record(line)
        advice = f"Label files that you have written or corrected are kept, for {len(kept):,} recording(s)"
        return count, [Notice("kept", f"{advice}: {some_of(kept)}")] if kept else []

    def _write_sheet(self, sheet: Sheet, guard: Guard) -> Path | None:
        """Returns a file that the user has corrected, if that kept the sheet from being written."""
        sheet = sheet._replace(marks=sorted(sheet.marks, key=lambda mark: mark.start))
        texts = {
            Path(path): text_of(sheet, kind, has_turns(self.columns), Path(path))
            for kind, path in zip(self.formats, self.paths(sheet.name), strict=True)
        }
        if not self.is_folder:
            guard.write(self.out, texts[self.out], _ANY_RECORDING)
            return None
        parts = [part.recording for part in sheet.parts]
        if all(part.is_segment for part in parts):
            texts[self.out / f"{sheet.name}{_REGIONS}"] = "".join(map(_region_line, parts))
        owners = _owners(parts[0].path)
        return self._corrected(sheet.name, owners, guard) or self._replace(sheet.name, owners, texts, guard)

    def _corrected(self, name: str, owners: list[str], guard: Guard) -> Path | None:
        """One of its files, if the user has changed it. Then all of them stay as they are."""
        corrected = None
        for path in map(Path, self.paths(name)):
            try:
                guard.claim(path, *owners)
            except OutputRefused as refusal:
                if refusal.reason not in _THE_USERS:
                    raise
                corrected = path
        return corrected

    def _replace(self, name: str, owners: list[str], texts: dict[Path, str], guard: Guard) -> Path | None:
        """Files with no text are out of date, and go. Returns a file that the user saved at this very moment."""
        try:
            for path in (*map(Path, self.paths(name)), self.out / f"{name}{_REGIONS}"):
                if path in texts:
                    guard.write(path, texts[path], *owners)
                else:
                    guard.remove(path, *owners)
        except OutputRefused as refusal:
            if refusal.reason not in _THE_USERS:
                raise
            return Path(refusal.path)
        return None


def label_files(
    out: Path,
    kind: str | None,
    inputs: Sequence[str | Path],
    columns: Sequence[str],
    facts: dict[str, Any],
    *,
    tables: Sequence[str] = (".csv",),
    formats: Sequence[str] = EDITORS,
) -> LabelFiles | None:
    """What --out and --format ask for. None if --out ends like one of the command's `tables`."""
    if out.suffix.lower() in tables:
        if kind:
            raise WavesmithError(f"--format {kind}: needs a folder as --out, and not {out}.")
        return None
    named = format_of(out)
    if named and named in formats and not out.is_dir():
        if kind and ENDINGS[kind].rpartition(".")[2].lower() != out.suffix[1:].lower():
            raise WavesmithError(f"--out {out}: a file of --format {kind} must end in {ENDINGS[kind]}.")
        return LabelFiles(out, (kind or named,), False, columns, facts)
    # No one tool is the usual one for turns, so those need --format.
    is_folder = out.is_dir() or not (out.suffix or out.exists())
    if not is_folder or (has_turns(columns) and not kind):
        endings = ", ".join([*tables, *(ENDINGS[name].removeprefix(".Table.1") for name in formats)])
        raise WavesmithError(f"--out {out}: must end in one of {endings}, or be a folder, with --format.")
    refuse_inside(out, inputs)
    # Beside other recordings, a label file could pass for theirs.
    if any(out.glob("[!.]*")) and not (
        (out / STORE).is_file() or (out / LEDGER).is_file() or read_record(out, list)[0]
    ):
        raise WavesmithError(f"{out}: holds other work. Choose a new or empty folder for --out.")
    return LabelFiles(out, (kind,) if kind else ("audacity", "raven"), True, columns, facts)


def named_sheets(sheets: Iterable[Sheet]) -> Iterator[Named]:
    return ((sheet.name, sheet.parts[0].recording.path) for sheet in sheets)


def _owners(audio: str) -> list[str]:
    """A recording that has changed is known by its path, and one that has moved by samples of its bytes."""
    try:
        with Path(audio).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            hasher = new_hasher(b"%d" % size)
            for third in range(3):
                file.seek(size * third // 3)
                hasher.update(file.read(_SAMPLE_BYTES))
    except OSError:
        return [audio]
    return [audio, hasher.hexdigest()]


def _region_line(segment: Recording) -> str:
    """In a UEM file, which tells training that the rest of the recording was not heard."""
    end = AudioFile(Path(segment.path)).header().seconds if segment.end is None else segment.end
    return f"{as_field(Path(segment.path).stem)} 1 {segment.start:.6f} {end:.6f}\n"
