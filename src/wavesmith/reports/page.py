"""The parts that every page is made of."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from markupsafe import Markup

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; media-src data:">
<title>{title} · Wavesmith</title><style>{style}</style></head>
<body><header><p class="quiet">{subtitle}</p><h1>{title}</h1></header>{opening}{sections}</body></html>
""")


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
    panel = Markup('<figure class="{}"><h3>{}</h3>{}<figcaption>{}</figcaption></figure>')
    section = Markup('<section><h2>{}</h2><div class="panels">{}</div></section>')
    body = Markup().join(
        section.format(name, Markup().join(panel.format("wide" * p.wide, p.title, p.body, p.caption) for p in panels))
        for name, panels in sections.items()
        if panels
    )
    style = Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    return _PAGE.format(title=title, subtitle=subtitle, style=style, opening=opening, sections=body)


def opening(
    result: Result | None, where: str, verdicts: Sequence[tuple[str, str]], warnings: Iterable[str] = ()
) -> Markup:
    figure = Markup('<p class="value">No result yet</p>')
    if result:
        interval = f"95% interval {result.range_text}" if result.interval else ""
        figure = Markup('<p>{}</p><p class="value">{}</p><p>{}</p>').format(
            result.name, result.show(result.value), interval
        )
    said = Markup().join(Markup("<p><b>{}.</b> {}</p>").format(*verdict) for verdict in verdicts)
    said += Markup().join(Markup('<p class="warning">{}</p>').format(warning) for warning in warnings)
    layout = Markup(
        '<section class="opening"><div>{}<p class="quiet">{}</p></div><div class="verdicts">{}</div></section>'
    )
    return layout.format(figure, where, said)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    def line(tag: str, cells: Sequence[object]) -> Markup:
        return Markup("<tr>{}</tr>").format(
            Markup().join(Markup("<{0}>{1}</{0}>").format(tag, _text(c)) for c in cells)
        )

    body = Markup().join(line("td", row) for row in rows)
    return Markup('<div class="scroll"><table>{}{}</table></div>').format(line("th", header) if header else "", body)


def folded(summary: str, body: Markup) -> Markup:
    return Markup("<details><summary>{}</summary>{}</details>").format(summary, body)


def _text(cell: object) -> object:
    if isinstance(cell, bool):
        return str(cell).lower()
    return (
        f"{cell:,}"
        if isinstance(cell, int)
        else f"{cell:,.4g}"
        if isinstance(cell, float)
        else ""
        if cell is None
        else cell
    )
