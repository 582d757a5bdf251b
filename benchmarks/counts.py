"""From five clips and a folder to counts by site and hour, on `birds`, with its labels in place of a listener.

    python benchmarks/counts.py BIRDS WORK [--classes 6]

The clips have no sites or times, so each is given one of three sites and one of four hours, at random.
"""

import argparse
import csv
import json
import shutil
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np

import wavesmith
from wavesmith.apps.review.jobs import Helpers
from wavesmith.serving.review_desk import Desk

Events = dict[str, list[tuple[float, float]]]


def lay_out(birds: Path, archive: Path) -> dict[str, str]:
    """Returns each clip's new name."""
    random = np.random.default_rng(0)
    names = {}
    for number, path in enumerate(sorted((birds / "audio").iterdir())):
        site = random.choice(["marsh", "ridge", "wood"])
        names[path.name] = f"{site}/202405{10 + number // 60}_0{random.integers(4, 8)}{number % 60:02d}00.opus"
        (archive / site).mkdir(parents=True, exist_ok=True)
        if not (archive / names[path.name]).exists():
            shutil.copy(path, archive / names[path.name])
    return names


def count(label: str, events: Events, clips: dict[str, Path], work: Path) -> dict[str, object]:
    def is_right(row: dict) -> bool:
        return any(
            start < float(row["end"]) and float(row["start"]) < end for start, end in events.get(row["path"], ())
        )

    table = work / f"{label}.csv"
    table.with_suffix(".reviewed.csv").unlink(missing_ok=True)
    wavesmith.search(work / "index", *(clips[name] for name in list(events)[:5]), top=300, out=table)
    with closing(Desk(table, Helpers())) as desk:
        desk.draw(100)
        for row in desk.rows(desk.queue("sample")["indices"]):
            desk.decide(row["index"], row["version"], "yes" if is_right(row) else "no")
    counts = wavesmith.summarise(table, by="site,hour", out=table.with_suffix(".html"))
    with table.open() as file:
        right = [row["path"] for row in csv.DictReader(file) if is_right(row)]
    truth = Counter((path.partition("/")[0], int(path.partition("_")[2][:2])) for path in right)
    (found,) = counts.precision
    held = [row["corrected_low"] <= truth[row["site"], row["hour"]] <= row["corrected_high"] for row in counts]
    return {
        "class": label,
        "true_precision": round(len(right) / found["rows"], 3),
        "estimate": [round(found[name], 3) for name in ("precision", "low", "high")],
        "right_hits": len(right),
        "corrected": round(sum(row["corrected"] for row in counts), 1),
        "groups_held": f"{sum(held)} of {len(held)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("birds", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--classes", type=int, default=6)
    options = parser.parse_args()
    archive = options.work / "archive"
    names = lay_out(options.birds, archive)
    events: dict[str, Events] = defaultdict(lambda: defaultdict(list))
    with (options.birds / "events.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["event_label"] not in ("", "Unknown"):
                span = (float(row["onset"]), float(row["offset"]))
                events[row["event_label"]][names[Path(row["filename"]).name]].append(span)
    wavesmith.index("spectrum", archive, out=options.work / "index", workers=1)
    clips = {name: options.birds / "audio" / original for original, name in names.items()}
    for label in sorted(events, key=lambda label: -len(events[label]))[: options.classes]:
        print(json.dumps(count(label, events[label], clips, options.work)), flush=True)


if __name__ == "__main__":
    main()
