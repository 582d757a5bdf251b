"""Which folders of the cache are in use. Each user holds a lock of its own, which dies with its process."""

import os
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from wavesmith.errors import WavesmithError


def cache_root() -> Path:
    return Path(os.environ.get("WAVESMITH_CACHE") or user_cache_path("wavesmith"))


def acquired(path: Path) -> FileLock:
    """A lock in the cache, which any thread may release."""
    lock = FileLock(path, thread_local=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise WavesmithError(f"{path.parent}: cannot be written: {error.strerror}. Set WAVESMITH_CACHE.") from error
    return lock


def keep_for(user: object, folder: Path) -> None:
    """Keep the folder from being pruned for as long as `user` lives."""
    with no_new_users():
        lock = acquired(_locks() / f"{_key(folder)}.{uuid.uuid4().hex}")
    weakref.finalize(user, _let_go, lock, os.getpid())


def is_in_use(folder: Path) -> bool:
    """Call it within `no_new_users`."""
    for path in _locks().glob(f"{_key(folder)}.*"):
        lock = FileLock(path, blocking=False)
        try:
            lock.acquire()
        except (Timeout, PermissionError):
            return True
        _let_go(lock, os.getpid())
    return False


@contextmanager
def no_new_users() -> Iterator[None]:
    lock = acquired(_locks() / "door")
    try:
        yield
    finally:
        lock.release()


def _let_go(lock: FileLock, holder: int) -> None:
    # A forked worker has a copy of the user, but the lock is still its parent's.
    if os.getpid() == holder:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _locks() -> Path:
    return cache_root() / ".users"


def _key(folder: Path) -> str:
    return f"{folder.parent.name}.{folder.name}"
