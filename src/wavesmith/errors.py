"""The errors that a user can act on."""

from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice

from wavesmith.notices import in_callers_words


class WavesmithError(Exception):
    """A mistake in the input or the settings. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return in_callers_words(self.message)

    @property
    def message(self) -> str:
        """With the flags of the command line."""
        return super().__str__()


class AudioError(WavesmithError):
    """One recording cannot be used. `kind` is broken, empty, silent, missing, short, narrowband or limit."""

    def __init__(self, source: object, kind: str, cause: str) -> None:
        super().__init__(source, kind, cause)
        self.source = source
        self.kind = kind
        self.cause = cause

    @property
    def message(self) -> str:
        return f"{self.source}: {self.cause}"


class Diverged(WavesmithError):
    """Training met too many steps in a row that were not finite."""


class MissingExtra(WavesmithError):
    """An optional dependency is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MissingExtra(f'This needs {", ".join(missing)}. Run: pip install "wavesmith[{extra}]"')


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the run was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def some_of(names: Iterable[object], most: int = 5) -> str:
    """The first few names, for a message: `a, b, c, ...`."""
    first = [str(name) for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")
