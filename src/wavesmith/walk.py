"""The files under a folder, one at a time."""

import os
from collections.abc import Callable, Container, Iterator
from operator import attrgetter
from pathlib import Path

from wavesmith.errors import WavesmithError

OnProblem = Callable[[str, str], None]
"""Takes the name of what is left out, and what is wrong with it."""


def walk_files(folder: str | Path, suffixes: Container[str], on_problem: OnProblem) -> Iterator[tuple[str, str]]:
    """The path of each file with one of these lower-case suffixes, and its name from `folder`, such as `a/b.wav`.

    They come in the order of `sorted` on paths. Links are followed, and hidden files are passed over. A link that
    leads nowhere, or a subfolder that cannot be read, goes to `on_problem` by its name.
    """

    def walk(entries: list[os.DirEntry[str]], prefix: str, above: set[str]) -> Iterator[tuple[str, str]]:
        for entry in entries:
            name = prefix + entry.name
            try:
                if entry.is_symlink():
                    entry.stat()
            except OSError as error:
                on_problem(name, f"is a link that leads nowhere ({error.strerror})")
                continue
            if not entry.is_dir():
                if entry.name[entry.name.rfind(".") :].lower() in suffixes:
                    yield entry.path, name
                continue
            real = os.path.realpath(entry.path)
            if real in above:  # a link back up the tree
                continue
            try:
                inner = _entries(entry.path)
            except OSError as error:
                on_problem(name, f"is a folder that cannot be read ({error.strerror})")
                continue
            yield from walk(inner, f"{name}/", above | {real})

    try:
        top = _entries(folder)
    except OSError as error:
        raise WavesmithError(f"{folder}: cannot be read ({error.strerror}).") from error
    return walk(top, "", {os.path.realpath(folder)})


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(os.fspath(folder)) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    return sorted(shown, key=attrgetter("name"))
