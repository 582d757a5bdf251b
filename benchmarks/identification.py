"""Open-set identification: its accuracy on SPEAKER/SESSION/clip folders, by length too, and a query's time."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from common import report
from scipy.signal import resample_poly

import wavesmith
from wavesmith.apps.gallery.folder import GalleryFolder
from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.audio.decode import read_audio
from wavesmith.inference.vad import speech_segments

CLIPS = 3
ENROLLED_SECONDS = 2
QUERIES = {1: 6, 3: 4, 10: 2, 30: 1}
"""For each length in seconds, a speaker's number of queries."""


def accuracy(model: Path, data: Path, seeds: int, rate: float, scratch: Path) -> None:
    """Half of the speakers are enrolled from three clips each, and every other clip is a query."""
    loaded = wavesmith.load(model, task="speaker")
    embeddings = loaded.embed_all(data)
    ids = np.array(list(embeddings))
    vectors = np.array(list(embeddings.values()))
    speakers = np.array([name.split("/")[0] for name in ids])
    sessions = np.array([name.rpartition("/")[0] for name in ids])
    names, counts = np.unique(speakers, return_counts=True)
    rows = []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        people = random.permutation(names[counts > CLIPS])[: len(names) // 2]
        enrolled = np.concatenate([random.permutation(np.flatnonzero(speakers == name))[:CLIPS] for name in people])
        gallery = gallery_of(speakers[enrolled].tolist(), vectors[enrolled], loaded, scratch / str(seed))
        given = np.array([match.name or "" for match in gallery.match(vectors, false_accept=rate)])
        is_known = np.isin(speakers, people)
        is_query = is_known & ~np.isin(ids, ids[enrolled])
        is_right = given == speakers
        new_session = is_query & ~np.isin(sessions, sessions[enrolled])
        rows.append([is_right[is_query].mean(), (given[~is_known] != "").mean(), is_right[new_session].mean()])
    for name, values in zip(("named", "strangers_accepted", "named_in_a_new_session"), np.array(rows).T, strict=True):
        report(figure=name, mean=values.mean(), least=values.min(), most=values.max(), seeds=seeds, people=len(people))


def lengths(model: Path, data: Path, seeds: int, rate: float, is_telephone: bool, scratch: Path) -> None:
    """Half of the speakers are enrolled from three short clips each. The queries are cut from their other speech."""
    loaded = wavesmith.load(model, task="speaker")
    hertz = 8000 if is_telephone else 16000
    people = []
    for folder in sorted(data.iterdir()):
        speech = resample_poly(speech_in(folder), hertz, 16000)
        enrolled, rest = np.split(speech, [CLIPS * ENROLLED_SECONDS * hertz])
        if len(rest) >= max(QUERIES) * hertz:
            pieces = [np.split(enrolled, CLIPS)]
            pieces += [np.split(rest[-count * seconds * hertz :], count) for seconds, count in QUERIES.items()]
            people.append([[loaded.embed(piece, sample_rate=hertz) for piece in own] for own in pieces])
    enrolments, *queries = (np.array(own) for own in zip(*people, strict=True))
    rows = {seconds: [] for seconds in QUERIES}
    for seed in range(seeds):
        is_known = np.random.default_rng(seed).permutation(len(people)) < len(people) // 2
        names = np.repeat(np.flatnonzero(is_known), CLIPS).astype(str).tolist()
        gallery = gallery_of(names, np.concatenate(enrolments[is_known]), loaded, scratch / str(seed))
        for seconds, vectors in zip(QUERIES, queries, strict=True):
            matches = gallery.match(np.concatenate(vectors), false_accept=rate)
            given = np.reshape([int(match.name or -1) for match in matches], vectors.shape[:2])
            is_over = np.reshape([match.score for match in matches], given.shape) >= gallery.operating_point(rate)
            is_right = given == np.arange(len(people))[:, None]
            rows[seconds].append([(given >= 0)[~is_known].mean(), is_over[~is_known].mean(), is_right[is_known].mean()])
    for seconds, values in rows.items():
        accepted, fixed, named = np.mean(values, 0)
        report(
            seconds=seconds, strangers_accepted=accepted, at_a_fixed_threshold=fixed, named=named, speakers=len(people)
        )


def speech_in(folder: Path) -> np.ndarray:
    """Without its pauses."""
    clips = [read_audio(path).astype(np.float32) for path in sorted(folder.rglob("*.opus"))]
    spans = [
        clip[round(16000 * start) : round(16000 * end)] for clip in clips for start, end in speech_segments([clip])
    ]
    return np.concatenate(spans)


def speed(model: Path, count: int, size: int, scratch: Path) -> None:
    """Synthetic vectors, each another person's, which is the slowest case. The peer is NumPy's bare product."""
    vectors = np.random.default_rng(0).standard_normal((count, size), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    gallery = gallery_of([f"person{number}" for number in range(count)], vectors, wavesmith.load(model), scratch)
    started = time.perf_counter()
    gallery.match(vectors[0])
    opening = time.perf_counter() - started
    ours = []
    bare = []
    for row in range(0, count, max(1, count // 200)):
        started = time.perf_counter()
        (match,) = gallery.match(vectors[row])
        middle = time.perf_counter()
        nearest = (vectors @ vectors[row]).argmax()
        bare.append(time.perf_counter() - middle)
        ours.append(middle - started)
        assert match.name == f"person{nearest}"
    query, peer = 1000 * np.median([ours, bare], axis=1)
    report(vectors=count, size=size, query_ms=query, numpy_ms=peer, ratio=query / peer, first_query_seconds=opening)


def gallery_of(speakers: list[str], vectors: np.ndarray, model, path: Path):
    """What `enrol` would write, from vectors that are computed already."""
    voices = Voices.of(speakers, speakers, np.arange(len(speakers), dtype=np.uint64), vectors)
    folder = GalleryFolder(path)
    folder.write(voices, Survey.of(voices), model)
    gallery = wavesmith.load(path, task="gallery")
    gallery.use_model(model)
    return gallery


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="what", required=True)
    for name in ("accuracy", "lengths"):
        command = commands.add_parser(name)
        command.add_argument("model", type=Path)
        command.add_argument("data", type=Path)
        command.add_argument("--seeds", type=int, default=20)
        command.add_argument("--false-accept", type=float, default=0.01)
    command.add_argument("--telephone", action="store_true", help="all audio at 8 kHz")
    command = commands.add_parser("speed")
    command.add_argument("model", type=Path, help="gives the size of the vectors")
    command.add_argument("--vectors", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if options.what == "accuracy":
            accuracy(options.model, options.data, options.seeds, options.false_accept, Path(temporary))
        elif options.what == "lengths":
            lengths(
                options.model, options.data, options.seeds, options.false_accept, options.telephone, Path(temporary)
            )
        else:
            dimensions = len(wavesmith.load(options.model).embed(np.sin(np.arange(16_000) ** 1.3 / 40)))
            speed(options.model, options.vectors, dimensions, Path(temporary))
