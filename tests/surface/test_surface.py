"""What a released Wavesmith offered may grow, and never shrink."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent
RELEASED = set((HERE / "released.txt").read_text().splitlines())


def test_the_released_surface_is_still_there(tmp_path):
    present = runpy.run_path(str(HERE / "snapshot.py"))["snapshot"](tmp_path)
    lost = {line for line in RELEASED - present if not line.startswith("required ")}
    assert not lost

    for _, name, argument in (line.split() for line in present - RELEASED if line.startswith("required ")):
        kind = "command" if argument.startswith(("-", "positional")) else "function"  # both may have one name
        assert f"{kind} {name}" not in RELEASED, (name, argument)
