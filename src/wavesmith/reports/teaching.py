"""A teacher beside its student."""

from typing import Any

from wavesmith.reports.presenter import Presenter


def teaching_rows(compared: dict[str, Any], presenter: Presenter) -> list[list[str]]:
    """The first row is the header."""
    results = {name: presenter.headline(compared[name]["figures"]) for name in ("teacher", "student")}
    rows = [["", results["student"].name, "95% interval", "Size", "Speed"]]
    for name, result in results.items():
        size = f"{compared[name]['megabytes']:,.2f} MB"
        speed = f"{compared[name]['times_real_time']:,.0f}x real time"
        rows.append([name.capitalize(), result.show(result.value), result.range_text, size, speed])
    return rows
