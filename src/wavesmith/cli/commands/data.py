"""inspect, prepare and cache."""

from typing import Any

from wavesmith import api
from wavesmith.cli.descriptions import description_text
from wavesmith.cli.grammar import DATA, Commands, add_columns, add_command, add_options, add_sample_rate, given, show
from wavesmith.errors import some_of
from wavesmith.inference.options import RateOptions
from wavesmith.text import aligned, amount_of_bytes, text_table


def add_commands(commands: Commands) -> None:
    summary = "Show what data or a model holds, and what is wrong with it."
    parser = add_command(commands, "inspect", inspect, summary, json=True)
    parser.add_argument("data", metavar="DATA", help=f"{DATA}; nanopore reads or a training folder; or a model")
    parser.add_argument(
        "--task", help="read DATA for a classifier, regressor, speaker or detector; default: as its labels suggest"
    )
    add_columns(parser)
    add_options(parser, RateOptions)

    summary = "Pack a corpus into shards, for use as DATA. The same command resumes."
    parser = add_command(commands, "prepare", prepare, summary, json=True)
    parser.add_argument("data", metavar="DATA", help=DATA)
    parser.add_argument("--out", metavar="DATA", required=True, help="a new folder")
    add_sample_rate(parser, "16000, or auto if that cannot hold the sounds")
    add_columns(parser)
    add_options(parser, RateOptions)

    parser = add_command(
        commands, "cache", cache, "Show the decoded audio that training keeps, or prune it.", json=True
    )
    parser.add_argument("--prune", action="store_true", help="remove all that no running command uses")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="prune only what was unused for this long")
    parser.add_argument("--arrays", action="store_true", help="also prune what from_arrays packed")


def inspect(data: str, as_json: bool, **options: Any) -> None:
    result = api.inspect(data, **options)
    show(result, _summary_text if result["kind"] == "corpus" else description_text, as_json)


def prepare(data: str, out: str, as_json: bool, **options: Any) -> None:
    show(api.prepare(data, out=out, **given(options)), _summary_text, as_json)


def cache(prune: bool, older_than: float | None, arrays: bool, as_json: bool) -> None:
    from wavesmith.workflows.cache import manage_cache

    show(manage_cache(prune, older_than, arrays), _cache_text, as_json)


def _summary_text(result: dict[str, Any]) -> str:
    seconds = result["seconds"]
    rows = {
        "Read for": f"train {result['task']}, at {result['training_rate']:,} Hz",
        "Recordings": f"{result['recordings']:,} usable, {result['unlabelled']:,} of them unlabelled",
        "Hours": f"{result['hours']:.2f}",
        "Speakers": f"{result['speakers']:,}, {result['speakers_with_several_sessions']:,} with several sessions",
        "Labels": some_of(f"{label} ({count:,})" for label, count in result["labels"].items()) or "none",
        "Lengths": f"{seconds['min']:.1f} to {seconds['max']:.1f} s, median {seconds['median']:.1f} s",
        "Sample rates": ", ".join(f"{rate} Hz ({count:,})" for rate, count in result["sample_rates"].items()),
        "Channels": ", ".join(f"{channels} ({count:,})" for channels, count in result["channels"].items()),
    }
    if result["recordings"] and result["unlabelled"] == result["recordings"]:
        rows["Labels"] = "none: they come from LABEL folders, or from the column that --label-column names"
    if result["task"] == "detector":
        del rows["Speakers"], rows["Labels"]
        classes = some_of((f"{label} ({count:,})" for label, count in result["events"].items()), 30)
        rows["Events"] = f"{sum(result['events'].values()):,}: {classes}" if classes else "none"
    if result["parts"]:
        rows["Parts"] = ", ".join(f"{part} ({count:,})" for part, count in result["parts"].items())
    lists = {
        "Problems": [f"{problem['id']}: {problem['cause']}" for problem in result["problems"]],
        "Duplicates": [" = ".join(names) for names in result["duplicates"]],
        "Warnings": result["warnings"],
    }
    lines = aligned(rows | {title: f"{len(items):,}" for title, items in lists.items()}).splitlines()
    text = lines[: len(rows)]
    for heading, items in zip(lines[-len(lists) :], lists.values(), strict=True):
        text += [heading, *(f"  {item}" for item in items)]
    return "\n".join(text)


def _cache_text(result: dict[str, Any]) -> str:
    rows = [
        [
            amount_of_bytes(entry["bytes"]),
            "in use" if entry["in_use"] else f"unused for {entry['days_unused']:.0f} days",
            entry["source"] or entry["folder"],
        ]
        for entry in result["entries"]
    ]
    freed = f" Freed {amount_of_bytes(result['freed_bytes'])}." if result["freed_bytes"] else ""
    return f"{text_table(rows)}\n{amount_of_bytes(result['bytes'])} in {result['folder']}.{freed}".lstrip("\n")
