#!/usr/bin/env bash
# Install the wheel, and then a git URL, each in a clean environment outside the checkout, and run every demo.
# Then install each without torch, and use the demos' exports there.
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
  for task in speaker classifier detector pretrain basecaller; do
    env/bin/wavesmith demo --task $task --out demo 2>log || { cat log; exit 1; }
  done
  for task in speaker classifier detector; do
    env/bin/wavesmith export demo/$task-run --out demo/$task 2>log || { cat log; exit 1; }
  done

  python3 -m venv --clear env
  env/bin/pip install --quiet --requirement "$root/requirements-exported.txt"
  env/bin/pip install --quiet --no-deps "silero-vad<7" "$source"
  megabytes=$(($(du -sk env | cut -f1) * 1024 / 1000000))
  echo "Without torch: $megabytes MB"
  test "$megabytes" -lt 450
  env/bin/python "$root/scripts/use_exports.py" demo
  rm -r demo
done
