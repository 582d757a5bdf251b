"""Making Ctrl-C stop a command, wherever it falls."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REPEAT_SECONDS = 0.2


@contextmanager
def interrupts_honoured() -> Iterator[None]:
    """Compiled libraries sometimes swallow a KeyboardInterrupt, or turn it into another error. So the signal is
    repeated until the command is stopping, and any error after it counts as the interruption."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield
        return
    is_over = threading.Event()
    repeater = threading.Thread(target=_repeat, args=(is_over,), daemon=True)

    def interrupt(*_: object) -> None:
        if repeater.ident is None:
            repeater.start()
        if not (is_over.is_set() or _is_stopping()):
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception as error:
        if repeater.ident is not None:
            raise KeyboardInterrupt from error
        raise
    finally:
        is_over.set()
        if repeater.ident is not None:
            repeater.join()
        signal.signal(signal.SIGINT, before)


def _repeat(is_over: threading.Event) -> None:
    while not is_over.wait(_REPEAT_SECONDS):
        signal.raise_signal(signal.SIGINT)


def _is_stopping() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
