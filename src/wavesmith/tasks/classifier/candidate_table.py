"""A selection's candidates, for a terminal and for the report."""

from typing import Any

_REFITTED = "After this result, the frozen encoders' heads were fitted to the held-out clips too."


def candidate_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """With a header."""
    candidates = metrics["candidates"]
    most = max(candidate["clips"] for candidate in candidates)
    shared = candidates[0]["shared_clips"]
    header = ["candidate", "method", f"all folds ({most:,} clips)", f"one fold ({shared:,})", "size", "speed", "blend"]
    rows = [header]
    for candidate in candidates:
        rows.append(
            [
                candidate["name"],
                candidate["method"],
                f"{candidate['accuracy']:.1%}" if candidate["method"] == "frozen" else "",
                f"{candidate['shared_accuracy']:.1%}",
                f"{candidate['megabytes']:,.1f} MB",
                f"{candidate['times_real_time']:,.0f}x real time",
                f"{candidate['weight']:.0%}" if candidate["weight"] else "",
            ]
        )
    if most == shared:
        unneeded = 2 if _has_trained(metrics) else 3
        return [row[:unneeded] + row[unneeded + 1 :] for row in rows]
    return rows


def remarks(metrics: dict[str, Any]) -> list[str]:
    not_tried = [f"Not tried: {name} ({reason})." for name, reason in metrics["not_tried"].items()]
    return not_tried + ([_REFITTED] if metrics["refitted"] else [])


def _has_trained(metrics: dict[str, Any]) -> bool:
    return any(candidate["method"] != "frozen" for candidate in metrics["candidates"])
