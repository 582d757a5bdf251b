"""diarize, and what `evaluate` needs for it."""

import argparse
from typing import TYPE_CHECKING, Any

from wavesmith import api
from wavesmith.cli.grammar import INPUT, Commands, add_command, given
from wavesmith.text import aligned, share_with_interval, text_table

if TYPE_CHECKING:
    from wavesmith.apps.diarization.results import Diarization


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "diarize", diarize, "Find who speaks when.", model=True)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=INPUT)
    parser.add_argument("--out", metavar="FILE", required=True, help=".rttm, .csv, or .html for a page that plays")
    _add_options(parser)
    parser.add_argument("--gallery", metavar="GALLERY", help="name the people who are enrolled in it")
    parser.add_argument("--false-accept", type=float, metavar="RATE", help="of strangers given a name; default: 0.01")
    parser.add_argument("--threshold", type=float, metavar="SCORE", help="the least score for a name, set by hand")
    parser.add_argument(
        "--verbatim", action="store_true", help="put no apostrophe before text that looks like a formula"
    )


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("diarization, on a folder with RTTM files")
    group.add_argument(
        "--collar",
        type=float,
        metavar="SECONDS",
        help="unscored each side of a turn's boundary, default 0; or how far off an event may be",
    )
    _add_options(group)


def _add_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--speakers", type=int, metavar="N", help="how many there are; default: found")
    parser.add_argument("--min-speakers", type=int, metavar="N", help="at least this many")
    parser.add_argument("--max-speakers", type=int, metavar="N", help="at most this many")
    parser.add_argument("--segmentation", metavar="MODEL", help="finds overlap and short turns")
    parser.add_argument(
        "--channels", choices=("auto", "mix", "split"), help="default: auto, split if they carry different people"
    )


def diarize(model: str, inputs: list[str], out: str, **options: Any) -> None:
    results = api.diarize(model, *inputs, out=out, **given(options))
    print(text_table([name, _shares(result)] for name, result in results.items()))


def _shares(result: "Diarization") -> str:
    return ", ".join(f"{speaker.label} {speaker.share:.0%}" for speaker in result.speakers) or "no speech"


def evaluation_text(metrics: dict[str, Any]) -> str:
    interval = metrics["der_interval"]
    collar = f"{metrics['collar']:g} s on each side" if metrics["collar"] else "none"
    return aligned(
        {
            "DER": share_with_interval(metrics["der"], interval) if interval else f"{metrics['der']:.2%}",
            "Missed": f"{metrics['missed']:.2%}",
            "False alarm": f"{metrics['false_alarm']:.2%}",
            "Confusion": f"{metrics['confusion']:.2%}",
            "Collar": f"{collar}; overlap is scored",
            "Speech": f"{metrics['speech_seconds']:,.1f} s",
            "Right count": f"{metrics['right_counts']:,} of {metrics['recordings']:,} recordings",
        }
    )
