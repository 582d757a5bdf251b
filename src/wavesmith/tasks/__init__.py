"""The tasks. Each is a package with presets/*.toml and these modules:

- `task` defines TASK.
- `model` needs no torch. It defines MODEL, the NUMBERS that this reads from model.json, and `exercise`.
- `view` gives a report its `result` and `panels`.
- `demo` writes synthetic data.
"""

TASK_NAMES = ("speaker", "classifier", "pretrain", "basecaller")
