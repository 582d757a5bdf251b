#!/usr/bin/env bash
# Install the wheel, and then a git URL, each in a clean environment outside the checkout, and run every demo.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd) scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python3 -m pip wheel --quiet --no-deps --wheel-dir . "$root"

for source in "$(echo ./wavesmith-*.whl)" "git+file://$root"; do
  python3 -m venv --clear env
  env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" "$source"
  remedy=$(env/bin/wavesmith demo --task basecaller 2>&1 || true)
  grep -F 'pip install "wavesmith[nanopore]"' <<<"$remedy"
  env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" "wavesmith[nanopore]"
  for task in speaker classifier pretrain basecaller; do
    env/bin/wavesmith demo --task $task --out demo 2>log || { cat log; exit 1; }
  done
  rm -r demo
done
