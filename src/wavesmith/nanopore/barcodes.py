"""The barcodes that MinKNOW sorted a run's files by. None is sought in the reads themselves."""

import re
from pathlib import Path

UNCLASSIFIED = "unclassified"
_BARCODE = re.compile(r"barcode[0-9]+[a-z]?|unclassified|mixed")
_PARENT_OF_BARCODES = re.compile(r"(pod5|fast5)_(pass|fail)")
_ALIAS = re.compile(r"[0-9A-Za-z_-]+")


def barcode_of(file: Path) -> str | None:
    """The name of its folder, if that is a barcode's, or an alias from a sample sheet."""
    folder = file.absolute().parent
    is_alias = _PARENT_OF_BARCODES.fullmatch(folder.parent.name) and _ALIAS.fullmatch(folder.name)
    return folder.name if is_alias or _BARCODE.fullmatch(folder.name) else None
