"""Streaming raw reads from POD5, FAST5, SLOW5 and BLOW5 files."""

import logging
import math
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.errors import WavesmithError, require_extra, some_of
from wavesmith.tasks.basecaller.reads.read import Read
from wavesmith.walk import OnProblem, walk_files

UNCLASSIFIED = "unclassified"
_BARCODE = re.compile(r"barcode[0-9]+[a-z]?|unclassified|mixed")
_PARENT_OF_BARCODES = re.compile(r"(pod5|fast5)_(pass|fail)")
_ALIAS = re.compile(r"[0-9A-Za-z_-]+")
MAX_SAMPLES = 200_000_000
_MOST_BAD_RECORDS = 1000
_BAD_RECORD_CAUSES = "RECPARSE|PRESS"
_SLOW5_ENUM = 11


class RepeatedIds:
    """Counts the reads whose id an earlier one had."""

    def __init__(self) -> None:
        self.count = 0
        self._examples: list[str] = []
        self._hashes: set[int] = set()  # half the memory of the ids

    def add(self, read_id: str) -> None:
        if hash(read_id) in self._hashes:
            self.count += 1
            self._examples = [*self._examples, read_id][:4]
        self._hashes.add(hash(read_id))

    def __str__(self) -> str:
        return f"Reads whose id an earlier one has: {self.count:,} ({some_of(self._examples, 3)}). Is a run here twice?"


# A reader yields each read's id with a function that loads it, so that one may fail, or be skipped, alone.
_Entries = Iterator[tuple[str, Callable[[], Read]]]


def find_read_files(sources: Sequence[str | Path], on_problem: OnProblem) -> list[Path]:
    files = []
    for source in map(Path, sources):
        if not source.exists():
            raise WavesmithError(f"{source}: no such file or folder.")
        found = list(filter(is_read_file, _files_in(source, on_problem) if source.is_dir() else [source]))
        if not found:
            raise WavesmithError(f"{source}: holds no reads. Give {', '.join(_READERS)} files, or their folder.")
        files += found
    for suffix in {path.suffix.lower() for path in files}:
        require_extra("nanopore", _LIBRARIES[suffix])
    return list({path.resolve(): path for path in files}.values())


def _files_in(folder: Path, on_problem: OnProblem) -> list[Path]:
    found = walk_files(folder, _READERS, lambda name, cause: on_problem(str(folder / name), cause))
    return [folder / name for _, name in found]


def is_read_file(path: Path) -> bool:
    return path.suffix.lower() in _READERS and path.is_file()


def stream_reads(files: Sequence[Path], on_problem: OnProblem, ids: set[str] | None = None) -> Iterator[Read]:
    # Four native libraries fail in their own ways, and none of those may end the stream.
    for path in files:
        try:
            for name, load in _READERS[path.suffix.lower()](path):
                if ids is not None and name and name not in ids:
                    continue
                try:
                    read = _checked(load())
                except Exception as error:
                    on_problem(f"{path}, read {name or 'of unknown id'}", f"is damaged: {error}")
                else:
                    yield read
        except Exception as error:
            on_problem(str(path), f"is damaged, or is not {path.suffix[1:].upper()}: {error}")


def _checked(read: Read) -> Read:
    if not 0 < len(read.raw) <= MAX_SAMPLES:
        raise ValueError(f"it has {len(read.raw):,} samples, and the limits are 1 and {MAX_SAMPLES:,}")
    if not (np.isfinite(read.offset + read.step + read.sample_rate) and read.step > 0 and read.sample_rate > 0):
        raise ValueError("its calibration or sample rate is not a positive number")
    return read


def _pod5(path: Path) -> _Entries:
    import pod5

    def load(record: Any) -> Read:
        info = record.run_info
        calibration = record.calibration
        run = {
            "run_id": info.acquisition_id,
            "protocol_run_id": info.protocol_run_id,
            "exp_start_time": info.acquisition_start_time.isoformat(),
            "protocol_start_time": info.protocol_start_time.isoformat(),
            "protocol_group_id": info.experiment_name,
            "sample_id": info.sample_id,
            "hostname": info.system_name,
            "flow_cell_id": info.flow_cell_id,
            "flow_cell_product_code": info.flow_cell_product_code,
            "sequencing_kit": info.sequencing_kit,
        }
        place = (record.pore.channel, record.pore.well, record.read_number, record.start_sample)
        scaling = (calibration.offset, calibration.scale, info.sample_rate)
        history = (record.end_reason.name, record.pore.pore_type, record.num_minknow_events)
        levels = (record.open_pore_level, getattr(record, "expected_open_pore_level", math.nan))  # Older pod5 lacks it.
        return Read(str(record.read_id), record.signal, *scaling, path.name, run, *place, *history, *levels)

    with pod5.Reader(path) as reader:
        yield from ((str(record.read_id), partial(load, record)) for record in reader.reads())


def _from_fields(
    path: Path, raw: np.ndarray, fields: Mapping[str, Any], run: Mapping[str, Any], end_reasons: Mapping[int, str]
) -> Read:
    """FAST5 and SLOW5 share their names. Each file numbers the reasons for a read's end in its own way."""
    scaling = (float(fields["offset"]), fields["range"] / fields["digitisation"], float(fields["sampling_rate"]))
    channel, mux, number, start, events = (
        int(fields.get(name) or 0)
        for name in ("channel_number", "start_mux", "read_number", "start_time", "num_minknow_events")
    )
    history = (end_reasons.get(fields.get("end_reason", -1), "unknown"), fields.get("pore_type") or "not_set", events)
    levels = (float(fields.get(name) or math.nan) for name in ("open_pore_level", "expected_open_pore_level"))
    return Read(fields["read_id"], raw, *scaling, path.name, run, channel, mux, number, start, *history, *levels)


def _fast5(path: Path) -> _Entries:
    import h5py
    import vbz_h5py_plugin  # noqa: F401 (importing it registers the VBZ filter)

    def attributes(group: Any, *names: str) -> dict[str, Any]:
        pairs = (pair for name in names if name in group for pair in group[name].attrs.items())
        return {key: value.decode(errors="replace") if isinstance(value, bytes) else value for key, value in pairs}

    def load(file: Any, raw: str, context: str) -> Read:
        fields = attributes(file, raw, f"{context}/channel_id")
        run = attributes(file[context], "context_tags", "tracking_id")
        if file[raw]["Signal"].size > MAX_SAMPLES:
            raise ValueError(f"it is longer than the limit of {MAX_SAMPLES:,} samples")
        numbers = "end_reason" in fields and h5py.check_enum_dtype(file[raw].attrs.get_id("end_reason").dtype)
        end_reasons = {number: name for name, number in (numbers or {}).items()}
        return _from_fields(path, file[raw]["Signal"][()], fields, run, end_reasons)

    with h5py.File(path, "r", locking=False) as file:
        if "UniqueGlobalKey" in file:
            for raw in (f"Raw/Reads/{name}" for name in file["Raw/Reads"]):
                yield attributes(file, raw)["read_id"], partial(load, file, raw, "UniqueGlobalKey")
        else:
            yield from ((name.removeprefix("read_"), partial(load, file, f"{name}/Raw", name)) for name in file)


def _slow5(path: Path) -> _Entries:
    import pyslow5

    def damaged() -> Read:
        raise ValueError("its record cannot be parsed")

    # A bad header crashes the library, and its whole process with it.
    trial = [sys.executable, "-P", "-c", "import sys, pyslow5; pyslow5.Open(sys.argv[1], 'r')", str(path)]
    if subprocess.run(trial, capture_output=True).returncode:
        raise ValueError("its header cannot be read")
    # The library ends its loop at a bad record as it does at the end of the file, and tells only its log.
    errors: list[logging.LogRecord] = []
    logger = logging.getLogger("pyslow5")

    def listen(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record)
        return False

    logger.addFilter(listen)
    try:
        file = pyslow5.Open(str(path), "r")
        runs = [file.get_all_headers(read_group=group) for group in range(file.get_num_read_groups())]
        has_reasons = ("end_reason", _SLOW5_ENUM) in zip(file.get_aux_names(), file.get_aux_types(), strict=False)
        end_reasons = dict(enumerate(file.get_aux_enum_labels("end_reason") if has_reasons else ()))
        for _ in range(_MOST_BAD_RECORDS):
            errors.clear()
            for record in file.seq_reads(aux="all"):
                run = runs[min(record["read_group"], len(runs) - 1)]  # converters drop groups, and keep their numbers
                yield record["read_id"], partial(_from_fields, path, record["signal"], record, run, end_reasons)
            if not errors:
                return
            if not re.search(_BAD_RECORD_CAUSES, errors[-1].getMessage()):
                break
            yield "", damaged
        raise ValueError("it is cut short, or the rest of it cannot be read")
    finally:
        logger.removeFilter(listen)


_READERS = {".pod5": _pod5, ".fast5": _fast5, ".slow5": _slow5, ".blow5": _slow5}


_LIBRARIES = {".pod5": "pod5", ".fast5": "h5py", ".slow5": "pyslow5", ".blow5": "pyslow5"}
READ_SUFFIXES = frozenset(_READERS)


def barcode_of(file: Path) -> str | None:
    """The name of its folder, if that is a barcode's, or an alias from a sample sheet."""
    folder = file.absolute().parent
    is_alias = _PARENT_OF_BARCODES.fullmatch(folder.parent.name) and _ALIAS.fullmatch(folder.name)
    return folder.name if is_alias or _BARCODE.fullmatch(folder.name) else None
