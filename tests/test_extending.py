"""The encoder, importer and task of docs/architecture.md, added to a copy of the source."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from support import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
ENTRIES = {
    "nn/encoders": "from wavesmith.nn.encoders.gru import GruSettings\nAnyAudioEncoder |= GruSettings",
    "importers": "from wavesmith.importers import gru\nIMPORTERS.append(gru.IMPORTER)",
    "tasks": "from wavesmith.tasks import regression\nTASKS[regression.NAME] = custom_task(regression.NAME)",
}
RUN_ALL = """
import json, sys
from wavesmith.cli.main import main
assert "torch" not in sys.modules
for words in json.loads(sys.argv[1]):
    assert main(words) == 0, words
"""


@pytest.mark.slow
def test_one_file_and_one_registry_entry_add_a_part(words, tmp_path):
    package = shutil.copytree(ROOT / "src/wavesmith", tmp_path / "src/wavesmith")
    for name, source in re.findall(r"```py\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(source)
    for folder, entry in ENTRIES.items():
        with (package / folder / "registry.py").open("a") as registry:
            registry.write(entry)
    clips = sorted(shutil.copytree(words, tmp_path / "clips").rglob("*.wav"))
    rows = [f"{clip},{20 + index}" for index, clip in enumerate(clips[::4])]
    (tmp_path / "ages.csv").write_text("\n".join(["path,age", *rows]))
    torch.save(torch.nn.ModuleDict({"rnn": torch.nn.GRU(24, 7)}).state_dict(), tmp_path / "gru.pt")

    commands = [shlex.split(line) for line in re.findall(r"^wavesmith (.*)", PAGE, re.MULTILINE)]
    brief = ["--steps=1", "--set=batch.size=8"]
    commands = [[*command, *brief] if command[0] == "train" else command for command in commands]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    arguments = [sys.executable, "-c", RUN_ALL, json.dumps(commands)]
    result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    def card(folder):
        return json.loads((tmp_path / folder / "model.json").read_text())

    assert card("deployed")["settings"]["encoder"] == {"kind": "gru", "hidden": 32}
    assert card("transferred/model")["settings"]["encoder"] == {"kind": "gru", "hidden": 7}
    assert card("ages/model")["task"] == "regression"
    assert {frames.shape[1] for frames in np.load(tmp_path / "features.npz").values()} == {7}
