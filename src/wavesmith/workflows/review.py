"""`review`: a local page on which a table is checked by ear."""

import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from wavesmith.apps.index.folder import IndexFolder
from wavesmith.apps.review.jobs import Helpers
from wavesmith.console import note
from wavesmith.data.formats.decisions import decisions_path, reviewed_table
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.inference.options import RateOptions
from wavesmith.options import check_options

_LOOPBACK = "127.0.0.1"


def review(
    table: Path,
    index: Path | None,
    gallery: Path | None,
    model: str | None,
    rate: float | None,
    port: int,
    browser: bool,
) -> None:
    """Until Ctrl-C."""
    require_extra("serve", "fastapi", "uvicorn")
    from wavesmith.serving.review_app import build_review_app
    from wavesmith.serving.review_desk import Desk
    from wavesmith.workflows.listening import Place, server_for

    check_options(RateOptions, {"rate": rate})
    table = _checked_table(table)
    place = Place.of(_LOOPBACK, port)
    with closing(Desk(table.absolute(), _helpers(index, gallery, model), rate or 0.0)) as desk:
        offers = desk.summary()["offers"]
        if gallery and "enrol" not in offers:
            raise WavesmithError(f"--gallery enrols speakers, and {table} names none.")
        if index and not gallery and "search" not in offers:
            raise WavesmithError(f"--index searches again from hits or detections, and {table} holds neither.")
        server = server_for(build_review_app(desk, place.access))
        # A thread of its own lets it run in a notebook too, whose thread has an event loop already.
        with place.listen() as listener, ThreadPoolExecutor(1) as thread:
            note(f"Reviewing {table}. Decisions are saved in {decisions_path(table)}. Ctrl-C stops.")
            print(place.url(listener), flush=True)
            running = thread.submit(server.run, [listener])
            try:
                with suppress(KeyboardInterrupt):
                    if browser:
                        webbrowser.open(place.url(listener))
                    running.result()
            finally:
                server.should_exit = True


def _checked_table(given: Path) -> Path:
    if not given.is_file():
        raise WavesmithError(f"{given}: no such file. Give a CSV file that a command such as detect or search wrote.")
    table = reviewed_table(given)
    if table == decisions_path(table):
        raise WavesmithError(f"{given}: holds the decisions on a table that is no longer beside it. Put that back.")
    return table


def _helpers(index: Path | None, gallery: Path | None, model: str | None) -> Helpers:
    """A new gallery takes its model from --model, or from an index of voices."""
    holds = IndexFolder(index).description().holds if index else None
    if model and not gallery:
        raise WavesmithError("--model is for a new gallery, and needs --gallery.")
    if gallery and not model:
        if (gallery / "model").is_dir():
            model = str((gallery / "model").absolute())
        elif index and holds == "voices":
            model = str(IndexFolder(index).model.absolute())
        else:
            raise WavesmithError(f"--gallery {gallery}: is new, so it needs a speaker model. Give --model.")
    return Helpers(index and index.absolute(), gallery and gallery.absolute(), model)
