"""The command line's entry. It imports nothing heavy, so that help is instant."""

import argparse
import atexit
import errno
import gc
import io
import os
import runpy
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from wavesmith.cli.commands import (
    basecall,
    data,
    labelling,
    models,
    operations,
    recurring,
    search,
    serving,
    tables,
    training,
    voices,
)
from wavesmith.cli.interrupts import interrupts_honoured
from wavesmith.cli.jobs import overview
from wavesmith.errors import Interrupted, WavesmithError
from wavesmith.notices import flags_named

_EXIT_OF_BROKEN_PIPE = 141


@flags_named()
def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # Collecting torch's objects at the end would take a noticeable time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no reason to fail
    try:
        with interrupts_honoured():
            options = vars(build_parser().parse_args(arguments))
            for plugin in options.pop("plugin"):
                _run_plugin(plugin)
            options.pop("handler")(**options)
    except BrokenPipeError:  # As after `| head`. Python flushes again as it exits, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_OF_BROKEN_PIPE
    except WavesmithError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"Error: {_system_fault(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    return 0


def _system_fault(error: OSError) -> str:
    """A write to an open file fails without a name, so a full disk is told by its number."""
    if error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error.strerror}. Free some space for the output and for temporary files, and run the command again."
    raise error


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wavesmith",
        description="Train audio models on your own recordings, evaluate them, and run them over an archive.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, default=argparse.SUPPRESS, help="show the version")
    parser.add_argument(
        "--plugin", metavar="FILE.py", action="append", default=[], help="run this first, to register your own parts"
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True, help="one of those below; each has a --help")
    for group in (training, data, operations, search, tables, recurring, voices, basecall, labelling, models, serving):
        group.add_commands(commands)
    parser.epilog = overview(commands.choices)
    return parser


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # it takes longer than all the rest of --help

        print(f"wavesmith {version('wavesmith')}")
        parser.exit()


def _run_plugin(path: str) -> None:
    if not Path(path).is_file():
        raise WavesmithError(f"--plugin {path}: no such file.")
    runpy.run_path(path, run_name="wavesmith_plugin")
