"""The table of `evaluate --robustness`, for a terminal and for a run's page."""

from typing import Any

from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, table
from wavesmith.reports.presenter import Presenter
from wavesmith.text import text_table


def robustness_text(metrics: dict[str, Any], presenter: Presenter) -> str:
    """To follow the other figures. Empty if it was not measured."""
    return f"\n\n{text_table(_rows(metrics, presenter))}" if "robustness" in metrics else ""


def robustness_panels(history: History, presenter: Presenter) -> list[Panel]:
    panels = []
    for evaluation in history.evaluations:
        if "robustness" in evaluation["figures"]:
            header, *rows = _rows(evaluation["figures"], presenter)
            caption = f"The recordings of {evaluation['data']}, through each channel."
            panels.append(Panel("Robustness", table(header, rows), caption, wide=True))
    return panels


def _rows(metrics: dict[str, Any], presenter: Presenter) -> list[list[str]]:
    clean = presenter.headline(metrics)
    rows = [["Channel", clean.name, *(["95% interval"] if clean.interval else []), "Made by"]]
    for name, figures in metrics["robustness"].items():
        result = presenter.headline(metrics | figures)
        interval = [result.range_text] if clean.interval else []
        rows.append([name, result.show(result.value), *interval, figures["description"]])
    return rows
