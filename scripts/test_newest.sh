#!/usr/bin/env bash
# The tests that need no torch, on the newest Python that every dependency supports and with their newest releases.
set -euo pipefail
cd "$(dirname "$0")/.."
version=3.14 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python=python$version
if ! "$python" --version 2>/dev/null; then
  micromamba create --quiet --yes --prefix "$scratch/python" --channel conda-forge "python=$version"
  python=$scratch/python/bin/python
fi
"$python" -m venv "$scratch/env"
bin=$scratch/env/bin

# silero-vad would bring torch, though only its ONNX file is used.
"$bin/python" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
  >"$scratch/core.txt"
grep -vE '^(torch|silero-vad)\b' "$scratch/core.txt" >"$scratch/without-torch.txt"
"$bin/pip" install --quiet --no-compile --requirement "$scratch/without-torch.txt" \
  hypothesis openpyxl pandas praatio pympi-ling pytest
"$bin/pip" install --quiet --no-deps "$(grep '^silero-vad' "$scratch/core.txt")" .
"$bin/pytest" -p no:cacheprovider tests/audio tests/data tests/metrics -k "not sed_eval and not pyannote" "$@"
