"""Kaldi data folders: wav.scp, with utt2spk and segments if present."""

from pathlib import Path

from wavesmith.data.formats.manifests import session_in_path
from wavesmith.data.formats.roots import find_root
from wavesmith.data.formats.times import parse_time
from wavesmith.data.recording import Listing, Problem, Recording
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text

_PIPED = "its wav.scp entry is a command, which is never run; give the path of an audio file"


def list_kaldi(folder: Path) -> Listing:
    files = _read_keyed(folder / "wav.scp")
    speakers = _read_keyed(folder / "utt2spk") if (folder / "utt2spk").is_file() else {}
    root = find_root(folder, [entry for entry in files.values() if not entry.endswith("|")])
    recordings = []
    problems = []
    for utterance, (file, start, end) in _segments(folder, files).items():
        if file not in files:
            problems.append(Problem(utterance, "missing", f"its recording, {file}, is not in wav.scp"))
        elif files[file].endswith("|"):
            problems.append(Problem(utterance, "piped", _PIPED))
        else:
            speaker = speakers.get(utterance, "")
            path = files[file].replace("\\", "/")
            session = session_in_path(path, speaker)
            recordings.append(Recording(utterance, str(root / path), "", speaker, session, start, end))
    return Listing(folder, recordings, problems)


def _segments(folder: Path, files: dict[str, str]) -> dict[str, tuple[str, float, float | None]]:
    path = folder / "segments"
    if not path.is_file():
        return {name: (name, 0.0, None) for name in files}
    segments = {}
    for utterance, rest in _read_keyed(path).items():
        where = f"{path}, {utterance}"
        fields = rest.split()
        if len(fields) != 3:
            raise WavesmithError(f"{where}: expected UTTERANCE RECORDING START END.")
        end = None if fields[2] in ("-1", "-1.0") else parse_time(fields[2], where)
        segments[utterance] = (fields[0], parse_time(fields[1], where), end)
    return segments


def _read_keyed(path: Path) -> dict[str, str]:
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if fields := line.strip().split(maxsplit=1):
            if len(fields) == 1 or fields[0] in entries:
                raise WavesmithError(f"{path}, line {number}: expected a new id, a space and a value.")
            entries[fields[0]] = fields[1]
    return entries
