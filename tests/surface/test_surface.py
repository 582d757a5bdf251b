"""What a released Wavesmith offered may grow, and never shrink."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent
RELEASED = set((HERE / "released.txt").read_text().splitlines())


def test_the_released_surface_is_still_there(tmp_path):
    present = runpy.run_path(str(HERE / "snapshot.py"))["snapshot"](tmp_path)
    lost = {line for line in RELEASED - present if not line.startswith("required ")}
    assert not lost

    released_names = {line.split()[1] for line in RELEASED if line.startswith(("function ", "command "))}
    newly_required = {line for line in present - RELEASED if line.startswith("required ")}
    assert not {line for line in newly_required if line.split()[1] in released_names}
