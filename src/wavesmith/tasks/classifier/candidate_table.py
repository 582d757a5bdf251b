"""A selection's candidates, for a terminal and for the report."""

from typing import Any

from wavesmith.reports.verdicts import not_tried_remarks

_REFITTED = (
    "The held-out figures are of the model before its last fit. The saved model's heads were then fitted to the "
    "held-out clips too, so it has not been measured. To measure it, run `wavesmith evaluate` on other clips."
)


def candidate_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """With a header."""
    candidates = metrics["candidates"]
    measure = "accuracy" if "accuracy" in candidates[0] else "average_precision"
    named = measure.replace("_", " ")
    most = max(candidate["clips"] for candidate in candidates)
    shared = candidates[0]["shared_clips"]
    on_all = f"{named} ({most:,} clips)"
    rows = [["candidate", "method", on_all, f"on one fold ({shared:,})", "size", "speed", "blend"]]
    for candidate in candidates:
        rows.append(
            [
                candidate["name"],
                candidate["method"],
                f"{candidate[measure]:.1%}" if candidate["clips"] == most else "",
                f"{candidate[f'shared_{measure}']:.1%}",
                f"{candidate['megabytes']:,.1f} MB",
                f"{candidate['times_real_time']:,.0f}x real time",
                f"{candidate['weight']:.0%}" if candidate["weight"] else "",
            ]
        )
    return [row[:3] + row[4:] for row in rows] if most == shared else rows


def remarks(metrics: dict[str, Any]) -> list[str]:
    return not_tried_remarks(metrics) + ([_REFITTED] if metrics["refitted"] else [])
