"""`cache`: what the training cache holds, and pruning it."""

from typing import Any

from wavesmith.data.cache_contents import cache_entries
from wavesmith.data.cache_users import cache_root, no_new_users
from wavesmith.data.scratch import remove_abandoned_scratch
from wavesmith.errors import WavesmithError


def manage_cache(prune: bool, older_than_days: float | None, arrays: bool) -> dict[str, Any]:
    if not prune and (older_than_days is not None or arrays):
        raise WavesmithError("--older-than and --arrays need --prune.")
    remove_abandoned_scratch()
    kept = []
    freed = 0
    with no_new_users():
        for entry in cache_entries():
            is_recent = entry.days_unused < (older_than_days or 0)
            if prune and not (entry.is_in_use or is_recent or (entry.holds_arrays and not arrays)):
                entry.remove()
                freed += entry.bytes
            else:
                kept.append(entry)
    entries = [
        {
            "folder": str(entry.folder),
            "source": "from_arrays" if entry.holds_arrays else entry.source,
            "bytes": entry.bytes,
            "days_unused": entry.days_unused,
            "in_use": entry.is_in_use,
        }
        for entry in kept
    ]
    return {
        "folder": str(cache_root()),
        "bytes": sum(entry.bytes for entry in kept),
        "freed_bytes": freed,
        "entries": entries,
    }
