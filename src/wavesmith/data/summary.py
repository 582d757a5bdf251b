"""What `inspect` reports about DATA."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from wavesmith.data.corpus import Corpus


def summarise(corpus: Corpus) -> dict[str, Any]:
    sessions = defaultdict(set)
    for recording in corpus.recordings:
        if speaker := recording.speaker or recording.label:
            sessions[speaker].add(recording.session)
    lengths = np.quantile(corpus.lengths / corpus.rate, [0, 0.5, 1]).tolist() if len(corpus) else [0.0] * 3
    return {
        "recordings": len(corpus),
        "hours": corpus.seconds / 3600,
        "speakers": len(sessions),
        "speakers_with_several_sessions": sum(len(names) > 1 for names in sessions.values()),
        "labels": dict(Counter(r.label for r in corpus.recordings if r.label).most_common()),
        "events": {},
        "unlabelled": sum(not (r.speaker or r.label) for r in corpus.recordings),
        "seconds": dict(zip(("min", "median", "max"), lengths, strict=True)),
        "sample_rates": dict(Counter(str(file.source_rate) for file in corpus.files).most_common()),
        "channels": dict(Counter(str(file.source_channels) for file in corpus.files).most_common()),
        "problems": [problem._asdict() for problem in corpus.problems],
        "parts": dict(Counter(recording.part for recording in corpus.recordings if recording.part)),
        "warnings": list(corpus.warnings),
        "duplicates": [[corpus.recordings[index].id for index in indices] for indices in corpus.duplicates()],
    }


def amounts(corpora: list[Corpus], groups: str = "speakers") -> dict[str, float]:
    speakers = {recording.speaker for corpus in corpora for recording in corpus.recordings} - {""}
    hours = round(sum(corpus.seconds for corpus in corpora) / 3600, 2)
    return {"recordings": sum(map(len, corpora)), "hours": hours} | ({groups: len(speakers)} if speakers else {})
