"""--processes: the calling process is the first, and starts the others. Run as a module, this is one of those.

torch's elastic launcher would put even the first in a child, away from the caller's terminal, result and observers.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import cloudpickle
import torch

from wavesmith.console import silenced
from wavesmith.engine.world import World, join_world
from wavesmith.errors import WavesmithError
from wavesmith.host import exit_with_parent
from wavesmith.nn.devices import denormals_flushed, pick_device

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_GRACE_SECONDS = 3


@contextmanager
def launch_processes(work: Callable[[World], object], device: str, processes: int) -> Iterator[World]:
    """The world of this process, while each of the others runs `work` in its own."""
    if processes == 1:
        with join_world(device) as world:
            yield world
        return
    _check(device, processes)
    all_threads = torch.get_num_threads()
    helpers = []
    threads = max(1, all_threads // processes)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        meeting = Path(scratch, "meeting")
        logs = [Path(scratch, f"{rank}.log") for rank in range(1, processes)]
        # Plain pickle could not send the encoders and tasks that a user's script has defined.
        Path(scratch, "work").write_bytes(cloudpickle.dumps((work, device, processes, meeting)))
        os.environ.setdefault("GLOO_SOCKET_IFNAME", _LOOPBACK)
        for rank, log in enumerate(logs, 1):
            environment = {"RANK": str(rank), "OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
            helper = subprocess.Popen(
                [sys.executable, "-m", __name__, Path(scratch, "work"), str(os.getpid())],
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("wb")),
                env=os.environ | environment,
                start_new_session=True,  # Ctrl-C reaches them through the first process, between two steps
            )
            helpers.append(stack.enter_context(helper))
            stack.callback(helper.kill)
        torch.set_num_threads(threads)
        stack.callback(torch.set_num_threads, all_threads)
        try:
            if not all(helper.stdout and helper.stdout.readline() for helper in helpers):
                raise RuntimeError("a process did not start")
            with join_world(device, (meeting, 0, processes)) as world:
                yield world
        except RuntimeError as error:  # what a lost peer looks like from inside a collective
            for rank, (helper, log) in enumerate(zip(helpers, logs, strict=True), 1):
                with suppress(subprocess.TimeoutExpired):
                    code = helper.wait(_GRACE_SECONDS)
                    if code < 0 or code == 2:
                        cause = log.read_text(errors="replace").strip() if code == 2 else f"killed by signal {-code}."
                        raise WavesmithError(f"Process {rank}: {cause} The same command resumes the run.") from error
            error.add_note("\n".join(log.read_text(errors="replace") for log in logs))
            raise


def _check(device: str, processes: int) -> None:
    if sys.platform == "win32":  # Its torch has no NCCL, and a helper there cannot tell when its parent has gone.
        raise WavesmithError("--processes does not work on Windows. Train in one process, or under WSL.")
    if "WORLD_SIZE" in os.environ:
        raise WavesmithError("--processes starts processes, and so does torchrun. Use one of them.")
    on_gpu = pick_device(device).type == "cuda"
    most = torch.cuda.device_count() if on_gpu else max(2, os.cpu_count() or 1)
    if not 1 <= processes <= most:
        raise WavesmithError(f"--processes {processes}: expected 1 to {most}, for the {'GPUs' if on_gpu else 'cores'}.")


def _assist(instructions: Path, parent: int) -> None:
    exit_with_parent(parent)
    work, device, size, meeting = pickle.loads(instructions.read_bytes())  # written by the parent, above
    print("ready", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        with join_world(device, (meeting, int(os.environ["RANK"]), size)) as world:
            work(world)
    except WavesmithError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    with denormals_flushed(), silenced(True):
        _assist(Path(sys.argv[1]), int(sys.argv[2]))
