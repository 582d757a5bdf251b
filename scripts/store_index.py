"""Write small indexes of synthetic sounds, with what a search of each gives.

Run it once for each stored format, with the release that introduces it. tests/stored/test_indexes.py finds the result.
"""

import json
import runpy
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import wavesmith
from wavesmith.apps.index.editor import editing
from wavesmith.migrations import FORMAT

ROOT = Path(__file__).resolve().parents[1]
ARCHIVES = runpy.run_path(str(ROOT / "tests/archives.py"))


def main() -> None:
    stored = ROOT / f"tests/stored/format-{FORMAT}/sound-indexes"
    expected = {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        ARCHIVES["write_archive"](Path("archive"), files=4, seconds=6)
        example = ARCHIVES["write_scene"](Path("example.wav"), 100, 0.3, [(0.1, "rising")])
        shutil.copytree(ROOT / "tests/stored/format-2/presets/detector-fast", "detector")
        for model in ("spectrum", "detector"):
            wavesmith.index(model, "archive", out=f"indexes/{model}")
            expected[model] = [hit[:4] for hit in wavesmith.search(f"indexes/{model}", example, top=2)]
        # An index whose first command was stopped has no whitening yet. This one's would take 2 MB.
        with editing("indexes/detector") as editor, editor.transaction():
            editor.table.execute("DELETE FROM notes WHERE name GLOB 'whitening*'")
        shutil.copytree("indexes", stored, ignore=shutil.ignore_patterns(".*"))
    (stored / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
