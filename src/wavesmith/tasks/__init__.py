"""The tasks.

Each is a package with presets/*.toml, a `task` module that defines TASK, and a `model` module that defines MODEL and
`exercise` without importing torch.
"""

TASK_NAMES = ("speaker", "classifier", "pretrain", "basecaller")
