"""Writing NumPy's .npz files as a stream."""

import io
import zipfile
from collections.abc import Iterable
from itertools import chain

import numpy as np


def array_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def add_array(archive: zipfile.ZipFile, name: str, *parts: Iterable[bytes]) -> None:
    """The parts are its header, and then its values."""
    with archive.open(f"{name}.npy".encode(errors="replace").decode(), "w", force_zip64=True) as entry:
        entry.writelines(chain(*parts))
