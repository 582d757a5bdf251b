#!/usr/bin/env bash
# Install the wheel, and then a git URL, each in a clean environment outside the checkout, and run every demo.
# Then install each without torch, and use the demos' exports there.
# With a FOLDER of demos and their exports, as check_training leaves them, only the install without torch is checked.
set -euo pipefail
given=${1:+$(cd "$1" && pwd)}
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
cd "$scratch"

check_training() {
  python3 -m venv --clear env
  env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" "$1"
  remedy=$(env/bin/wavesmith demo --task basecaller 2>&1 || true)
  grep -F 'pip install "wavesmith[nanopore]"' <<<"$remedy"
  env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" "wavesmith[nanopore]"
  for task in speaker classifier detector regressor anomaly pretrain basecaller; do
    env/bin/wavesmith demo --task $task --out demo 2>log || { cat log; exit 1; }
  done
  for task in speaker classifier detector; do
    env/bin/wavesmith export demo/$task-run --out demo/$task 2>log || { cat log; exit 1; }
  done
}

check_without_torch() {
  python3 -m venv --clear --without-pip env
  python3 -m pip --python env install --quiet --no-compile --requirement "$root/requirements-exported.txt"
  python3 -m pip --python env install --quiet --no-compile --no-deps "silero-vad<7" "$1"
  python3 -m pip --python env uninstall --quiet --yes pygments
  env/bin/python "$root/scripts/use_exports.py" demo
  # Measured after use, which adds the bytecode of what was imported.
  megabytes=$(($(du -sk env | cut -f1) * 1024 / 1000000))
  echo "Without torch, from $1: $megabytes MB"
  test "$megabytes" -lt 450
}

python3 -m pip wheel --quiet --no-deps --wheel-dir . "$root"
for source in ./wavesmith-*.whl "git+file://$root"; do
  if [ -n "$given" ]; then cp -R "$given" demo; else check_training "$source"; fi
  check_without_torch "$source"
  rm -r demo
done
