"""The commands that run a model over recordings. Each one's grammar comes from its declaration."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import GALLERY, INPUT, MODEL, Commands, add_command, add_options, given
from wavesmith.errors import WavesmithError
from wavesmith.inference.options import NoOptions
from wavesmith.operations.declared import AUDIO_OPERATIONS, DIARIZE, Operation
from wavesmith.options import as_flag, options_of

_STANDARD_INPUT = "-"
_READ_BYTES = 1 << 18


def add_commands(commands: Commands) -> None:
    for operation in AUDIO_OPERATIONS:
        parser = add_command(commands, operation.name, partial(_run, operation), operation.summary, json=True)
        if operation.task == "gallery":
            parser.add_argument("source", metavar="GALLERY", help=GALLERY)
        else:
            parser.add_argument("source", metavar="MODEL", help=MODEL)
        stream = "; or - for 16-bit mono samples on standard input, at --rate" if operation.live else ""
        parser.add_argument("inputs", metavar="INPUT", nargs="+", help=INPUT + stream)
        parser.add_argument(
            "--out", metavar=operation.out.metavar, required=not operation.live, help=operation.out.meaning
        )
        add_options(parser, operation.options)


def _run(operation: Operation, source: str, inputs: list[str], as_json: bool, **flags: Any) -> None:
    options = given(flags)
    if operation.live and _STANDARD_INPUT in inputs:
        _listen(operation, source, inputs, options)
        return
    if "out" not in options:
        raise WavesmithError("Give --out, the file to write.")
    visit = _print_shares if operation is DIARIZE and not as_json else None
    summary = api.operate(operation, source, inputs, options.pop("out"), options, visit)
    if as_json:
        print(json.dumps(summary))


def _print_shares(name: str, result: Any) -> None:
    shares = ", ".join(f"{speaker.label} {speaker.share:.0%}" for speaker in result.speakers)
    print(f"{name}  {shares or 'no speech'}")


def _listen(operation: Operation, model: str, inputs: list[str], options: dict[str, Any]) -> None:
    if len(inputs) > 1:
        raise WavesmithError("Standard input must be the only INPUT.")
    if unused := options.keys() - {*options_of(operation.live or NoOptions), "rate", "device"}:
        raise WavesmithError(f"{as_flag(min(unused))} does not apply to a stream, whose results are printed.")
    if "rate" not in options:
        raise WavesmithError("Give --rate, in Hz: samples on standard input do not state their own.")
    if not options["rate"].is_integer():
        raise WavesmithError(f"--rate {options['rate']}: a stream needs a whole number of Hz.")
    loaded = api.load(model, task=operation.task, device=options.pop("device", "auto"))
    listener = loaded.listen(sample_rate=int(options.pop("rate")), **options)
    for block in _blocks_of_standard_input():
        _print_lines(listener.feed(block))
    _print_lines(listener.close())


def _blocks_of_standard_input() -> Iterator[Any]:
    """Each holds whatever has arrived, which may end in half a sample."""
    import numpy as np

    stream: Any = sys.stdin.buffer
    pending = stream.read(4)
    if pending in (b"RIFF", b"RF64", b"fLaC", b"OggS"):
        raise WavesmithError(
            "Standard input is an audio file, and not bare samples. Name the file, or decode it first."
        )
    while content := stream.read1(_READ_BYTES):
        pending += content
        yield np.frombuffer(pending, "<i2", len(pending) // 2)
        pending = pending[len(pending) // 2 * 2 :]


def _print_lines(results: list[Any]) -> None:
    for result in results:
        times = {"start": round(result.start, 6), "end": round(result.end, 6)}
        confidence = None if result.score is None else round(result.score, 3)
        print(json.dumps(times | {"label": result.name, "confidence": confidence}), flush=True)
