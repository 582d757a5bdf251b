#!/usr/bin/env bash
# Two hosts as network namespaces: kill one in mid-run, and the job goes on and finishes. Needs root and iproute2.
# usage: two_hosts.sh TASK DATA [train's options]
set -euo pipefail
source "$(dirname "$0")/namespaces.sh"
run=$scratch/run

start() {
  local host=$1 address=$2 is_host=$3 && shift 3
  OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=wire TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 ip netns exec "$host" \
    torchrun --nnodes=1:2 --nproc-per-node=1 --max-restarts=5 --local-addr="$address" \
    --rdzv-backend=c10d --rdzv-endpoint=10.77.0.1:29400 --rdzv-id=job \
    --rdzv-conf="is_host=$is_host,last_call_timeout=10,keep_alive_interval=2" \
    -m wavesmith train "$@" --out "$run" --device cpu --set checkpoints.every_seconds=2 >"$scratch/$host.log" 2>&1
}
start $first 10.77.0.1 1 "$@" & survivor=$!
start $second 10.77.0.2 0 "$@" &

until grep -qs '"2 x cpu"' "$run/run.json" && compgen -G "$run/checkpoints/step-*" >/dev/null; do
  kill -0 $survivor || { cat "$scratch"/*.log; exit 1; }
  sleep 0.5
done
stop $second
echo "Killed the second host at $(basename "$(compgen -G "$run/checkpoints/step-*" | sort | tail -1)")."
wait $survivor || { cat "$scratch"/*.log; exit 1; }
grep -hE 'parameters, on|Resuming from|The best model' "$scratch"/*.log
grep -q 'Resuming from' "$scratch/$first.log"
