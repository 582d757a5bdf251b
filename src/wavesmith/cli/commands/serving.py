"""serve and review: the two local pages."""

import sys
from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import MODEL, Commands, add_command, add_device, add_options
from wavesmith.inference.options import RateOptions


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "serve", serve, "Offer what a model or a gallery does over HTTP, with one page.")
    parser.add_argument("model", metavar="MODEL|GALLERY", help=f"{MODEL}; or a folder that `enrol` made")
    parser.add_argument("--port", type=int, metavar="N", default=8000, help="0 takes a free one; default: %(default)s")
    parser.add_argument("--host", default="127.0.0.1", help="another needs WAVESMITH_TOKEN; default: %(default)s")
    parser.add_argument(
        "--allow-host", metavar="NAME", action="append", default=[], help="a name that clients may use; repeatable"
    )
    parser.add_argument("--segmentation", metavar="MODEL", help="for /diarize")
    parser.add_argument("--max-megabytes", type=float, metavar="MB", default=50, help="a request; default: %(default)s")
    parser.add_argument(
        "--max-seconds", type=float, metavar="S", default=600, help="of its audio; default: %(default)s"
    )
    parser.add_argument("--queue", type=int, metavar="N", default=32, help="requests in hand; default: %(default)s")
    add_device(parser)

    parser = add_command(commands, "review", review, "Check and correct a table by ear, on a local page.")
    parser.add_argument("table", metavar="TABLE", help="a CSV file that detect, search, diarize or the like wrote")
    parser.add_argument("--index", metavar="INDEX", help="lets the page search again with your decisions")
    parser.add_argument("--gallery", metavar="GALLERY", help="lets the page enrol the speakers that you have named")
    parser.add_argument("--model", metavar="MODEL", help="the speaker model for a new gallery; default: the index's")
    add_options(parser, RateOptions)
    parser.add_argument("--port", type=int, metavar="N", default=8001, help="0 takes a free one; default: %(default)s")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def review(table: str, no_browser: bool, **options: Any) -> None:
    api.review(table, browser=sys.stdout.isatty() and not no_browser, **options)


def serve(model: str, **options: Any) -> None:
    from wavesmith.workflows import serve as workflow

    workflow.serve(model, **options)
