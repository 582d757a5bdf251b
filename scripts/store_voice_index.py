"""Write a small index of synthetic voices, with a name, a merge, a removal and a file that is not linked yet.

Run it once for each stored format, with the release that introduces it. tests/stored/test_voice_index.py opens it.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import wavesmith
from wavesmith.migrations import FORMAT

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from conversations import conversation, write_sound

    stored = ROOT / f"tests/stored/format-{FORMAT}/voice-index"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, order in {"a": [0, 1, 0], "b": [2, 3, 2], "c": [4, 5, 4]}.items():
            write_sound(Path(f"talks/{name}.wav"), conversation(order)[0].sum(1))
        shutil.copytree(ROOT / "tests/stored/format-1/speaker", "speaker")
        wavesmith.index("speaker", "talks", out="index", speakers=2)
        # So small a model hears only two people.
        wavesmith.voices("index", split={"speaker1": "c.wav"})
        wavesmith.voices("index", merge={"speaker2": "speaker1"}, name={"speaker1": "Ada"}, remove="speaker3")
        write_sound(Path("talks/d.wav"), conversation([6, 7])[0].sum(1))
        wavesmith.index("index", "talks", out="index", speakers=2)
        shutil.copytree("index", stored / "index", ignore=shutil.ignore_patterns(".*"))
        turns = [turn[:4] for turn in wavesmith.voices("index").turns if turn.path != "d.wav"]
    (stored / "turns.json").write_text(json.dumps(turns) + "\n")


if __name__ == "__main__":
    main()
