"""The parts that every page is made of."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from wavesmith.reports.rendering import render


class Result(NamedTuple):
    """The figure by which a model is judged."""

    name: str
    value: float
    interval: Sequence[float] | None = None
    is_share: bool = True
    basis: str = ""
    """What it was measured on, such as "40 speakers"."""
    doubt: tuple[str, str] | None = None
    """Why it is less sure than it looks: a verdict, and a sentence."""
    remarks: Sequence[tuple[str, str]] = ()
    """More of those, such as how it stands beside chance."""
    is_error: bool = False
    """Whether a share is better when it is lower."""

    def show(self, value: float) -> str:
        return f"{value:.2%}" if self.is_share else f"{value:.4g}"

    @property
    def range_text(self) -> str:
        return " to ".join(map(self.show, self.interval)) if self.interval else ""


class Panel(NamedTuple):
    title: str
    body: Markup
    caption: str = ""
    wide: bool = False


def page(title: str, subtitle: str, opening: Markup, sections: Mapping[str, Sequence[Panel]]) -> str:
    return render("page", title=title, subtitle=subtitle, opening=opening, sections=sections)


def opening(
    result: Result | None,
    where: str,
    verdicts: Sequence[tuple[str, str]],
    warnings: Iterable[str] = (),
    caveat: str = "",
) -> Markup:
    return render("opening", result=result, where=where, verdicts=verdicts, warnings=warnings, caveat=caveat)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    return render("table", header=header, rows=rows)


def folded(summary: str, body: Markup) -> Markup:
    return render("folded", summary=summary, body=body)
