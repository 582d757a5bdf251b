"""What the commands share."""

import argparse
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from wavesmith import api
from wavesmith.errors import WavesmithError
from wavesmith.options import options_of
from wavesmith.tasks.registry import find_task

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

DATA = "a folder of recordings, a manifest or a Kaldi data folder"
MODEL = "a run, model or exported folder; or a released model's NAME, or hf:OWNER/REPO"
GALLERY = "a folder that `enrol` made"
INPUT = "a file, a folder or a manifest"
READS = "POD5, FAST5, SLOW5 or BLOW5 files, or their folder"


def add_command(
    commands: Commands,
    name: str,
    handler: Callable[..., None],
    summary: str,
    *,
    model: bool = False,
    json: bool = False,
) -> argparse.ArgumentParser:
    """The handler gets the command's arguments by their names."""
    # An abbreviated flag that works today would break when a similar one is added.
    parser = commands.add_parser(name, description=summary, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    if model:
        parser.add_argument("model", metavar="MODEL", help=MODEL)
        add_device(parser)
    if json:
        parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    return parser


def add_options(parser: argparse._ActionsContainer, declared: type) -> None:
    """A flag for each option of a TypedDict. One that is not given is None."""
    for option in options_of(declared).values():
        meaning = option.flag.meaning.replace("%", "%%")
        if option.flag.has_negative:
            parser.add_argument(option.spelling, action=argparse.BooleanOptionalAction, help=meaning)
        elif option.kind is bool:
            parser.add_argument(option.spelling, action="store_const", const=True, help=meaning)
        else:
            parser.add_argument(
                option.spelling,
                action="append" if option.flag.repeats else "store",
                nargs="?" if option.flag.alone else None,
                const=option.flag.alone,
                type=option.kind,
                choices=option.choices or None,
                metavar=option.flag.metavar,
                help=meaning,
            )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: %(default)s")


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label-column", metavar="NAME", help="the manifest's column of labels, or of speakers")
    parser.add_argument("--group-column", metavar="NAME", help="its column of groups, such as subjects")


def add_breakdown(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", metavar="COLUMN", action="append", help="figures for each of its values")
    parser.add_argument(
        "--by-subject", action="store_const", const=True, help="classifier: figures with each group's clips pooled"
    )


def add_sample_rate(parser: argparse.ArgumentParser, default: str) -> None:
    def rate(text: str) -> int | str:
        return int(text) if text.isdecimal() else text

    parser.add_argument("--sample-rate", type=rate, metavar="HZ", help=f"up to 1000000, or auto; default: {default}")


def add_decoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--decoder", choices=("greedy", "viterbi", "beam"), help="basecaller; default: the model's")


def load_for(action: str, task: str, model: str, device: str) -> Any:
    loaded = api.load(model, device=device)
    if loaded.task == "gallery":
        raise WavesmithError(f"{model}: is a gallery, which cannot {action}. Name a model.")
    if loaded.task != task:
        raise WavesmithError(f"{model}: is a {loaded.task} model, which cannot {action}.")
    return loaded


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def show(result: Any, describe: Callable[[Any], str], as_json: bool) -> None:
    print(json.dumps(result) if as_json else describe(result))


def metrics_text(metrics: dict[str, Any]) -> str:
    from wavesmith.metrics.caveats import caveat
    from wavesmith.reports.robustness import robustness_text

    presenter = find_task(metrics["task"]).presenter()
    headline, *rest = presenter.text(metrics).split("\n")
    if words := caveat(metrics):
        headline += f"  [{words}]"
    return "\n".join([headline, *rest]) + robustness_text(metrics, presenter)
