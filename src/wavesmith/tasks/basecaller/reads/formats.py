"""POD5, FAST5, SLOW5 and BLOW5 files. Each reader can start at any read, and loads only those that are asked for."""

import logging
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wavesmith.tasks.basecaller.reads.read import MAX_SAMPLES, Read

_SLOW5_ENUM = 11
_SLOW5_HEADER_LINE = re.compile(b"[#@]")
_SLOW5_BYTES_A_SAMPLE = 4
_BLOW5_START = b"BLOW5\1"
_BLOW5_FIXED_HEADER_BYTES = 64
_BLOW5_END = b"5WOLB"
_BLOW5_LENGTH_BYTES = 8


class StoredRead(NamedTuple):
    place: int
    """Rises through the file, and is where its reader can start again."""
    id: str
    """Empty where only loading would tell."""
    samples: int
    """Estimated, where only loading would tell."""
    load: Callable[[], Read]


def _pod5(path: Path, start: int) -> Iterator[StoredRead]:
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
        first = 0
        for batch in reader.read_batches():
            for row in range(max(start - first, 0), batch.num_reads):
                record = batch.get_read(row)
                yield StoredRead(first + row, str(record.read_id), record.num_samples, partial(load, record))
            first += batch.num_reads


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


def _fast5(path: Path, start: int) -> Iterator[StoredRead]:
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
        is_single = "UniqueGlobalKey" in file
        for place, name in enumerate(list(file["Raw/Reads"] if is_single else file)[start:], start):
            raw, context = (f"Raw/Reads/{name}", "UniqueGlobalKey") if is_single else (f"{name}/Raw", name)
            read_id = attributes(file, raw)["read_id"] if is_single else name.removeprefix("read_")
            samples = getattr(file.get(f"{raw}/Signal"), "size", 0)
            yield StoredRead(place, read_id, samples, partial(load, file, raw, context))


def _slow5(path: Path, start: int) -> Iterator[StoredRead]:
    with path.open("rb") as file:
        header = b"".join(takewhile(_SLOW5_HEADER_LINE.match, file))
        if not header:
            raise ValueError("it has no header")
        place = file.seek(max(start, len(header)))
        for line in file:
            load = partial(_slow5_record, path, header, line)
            yield StoredRead(place, "", len(line) // _SLOW5_BYTES_A_SAMPLE, load)
            place += len(line)


def _blow5(path: Path, start: int) -> Iterator[StoredRead]:
    """After the header, each record has its length before it. Compressed, a sample takes about a byte."""

    def load(file: BinaryIO, place: int, length: int) -> Read:
        file.seek(place)
        return _slow5_record(path, header, file.read(_BLOW5_LENGTH_BYTES + length) + _BLOW5_END)

    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_BLOW5_FIXED_HEADER_BYTES + 4)
        if not header.startswith(_BLOW5_START):
            raise ValueError("it has no header")
        header += file.read(min(int.from_bytes(header[_BLOW5_FIXED_HEADER_BYTES:], "little"), size))
        place = file.seek(max(start, len(header)))
        while (field := file.read(_BLOW5_LENGTH_BYTES)) != _BLOW5_END:
            length = int.from_bytes(field, "little")
            end = place + _BLOW5_LENGTH_BYTES + length
            if not length or end > size:
                raise ValueError("it is cut short, or the rest of it cannot be read")
            yield StoredRead(place, "", length, partial(load, file, place, length))
            place = file.seek(end)


def _slow5_record(path: Path, header: bytes, content: bytes) -> Read:
    """The library seeks only by an index, which it writes beside the user's file. So it gets a file of one record."""
    description = _slow5_description(header, path.suffix.lower())
    if description is None:
        raise ValueError("its file's header cannot be read")
    runs, end_reasons = description
    with _temporary(header + content, path.suffix.lower()) as copy, _opened_slow5(copy) as file:
        record = next(file.seq_reads(aux="all"), None)
    if record is None:
        raise ValueError("its record cannot be parsed")
    run = runs[min(record["read_group"], len(runs) - 1)]  # Converters drop groups, and keep their numbers.
    return _from_fields(path, record["signal"], record, run, end_reasons)


@lru_cache(maxsize=16)
def _slow5_description(header: bytes, suffix: str) -> tuple[list[Mapping[str, Any]], dict[int, str]] | None:
    """Each read group's attributes, and the reasons for a read's end."""
    with _temporary(header + (_BLOW5_END if suffix == ".blow5" else b""), suffix) as copy:
        # A bad header crashes the library, and its whole process with it.
        trial = [sys.executable, "-P", "-c", "import sys, pyslow5; pyslow5.Open(sys.argv[1], 'r')", str(copy)]
        if subprocess.run(trial, capture_output=True, start_new_session=True).returncode:
            return None
        with _opened_slow5(copy) as file:
            runs = [file.get_all_headers(read_group=group) for group in range(file.get_num_read_groups())]
            has_reasons = ("end_reason", _SLOW5_ENUM) in zip(file.get_aux_names(), file.get_aux_types(), strict=False)
            return runs, dict(enumerate(file.get_aux_enum_labels("end_reason") if has_reasons else ()))


@contextmanager
def _temporary(content: bytes, suffix: str) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        file.write(content)
        file.flush()
        yield Path(file.name)


@contextmanager
def _opened_slow5(path: Path) -> Iterator[Any]:
    import pyslow5

    logger = logging.getLogger("pyslow5")
    logger.disabled = True  # Its faults are reported as those of a read.
    file = pyslow5.Open(str(path), "r")
    logger.handlers.clear()  # It adds one for every file.
    try:
        yield file
    finally:
        file.close()


READERS = {".pod5": _pod5, ".fast5": _fast5, ".slow5": _slow5, ".blow5": _blow5}
LIBRARIES = {".pod5": "pod5", ".fast5": "h5py", ".slow5": "pyslow5", ".blow5": "pyslow5"}
