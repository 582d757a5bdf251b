"""Decoding a long file in a process of its own. On a thread, the decoder would wait for the interpreter's lock."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from queue import Queue

import numpy as np

from wavesmith.audio.decode import AudioFile

_BLOCKS_AHEAD = 200
"""About 50 MB, which lasts while the model loads."""


def decoded_ahead(file: AudioFile) -> Iterator[np.ndarray]:
    """The same blocks, errors and warning as iterating over the file gives."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, start_new_session=True
    ) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump(file, child.stdin)
            child.stdin.close()
            while isinstance(received := pickle.load(child.stdout), np.ndarray):
                yield received
        finally:
            child.kill()
    if isinstance(received, Exception):
        raise received
    vars(file).update(vars(received))


def _send_blocks(file: AudioFile) -> None:
    waiting: Queue[object] = Queue(_BLOCKS_AHEAD)

    def decode() -> None:
        try:
            for block in file:
                waiting.put(block)
        except Exception as error:
            waiting.put(error)
        else:
            waiting.put(file)

    threading.Thread(target=decode, daemon=True).start()
    sent: object = np.empty(0)
    while isinstance(sent, np.ndarray):
        sent = waiting.get()
        sys.stdout.buffer.write(pickle.dumps(sent))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _send_blocks(pickle.load(sys.stdin.buffer))
