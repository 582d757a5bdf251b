#!/usr/bin/env bash
# A Dask cluster of two hosts, as network namespaces: kill one in mid-run, and the output is that of a local run.
# Needs root and iproute2.
# usage: two_dask_hosts.sh OPERATION MODEL INPUT NAME_OF_OUTPUT
set -euo pipefail
source "$(dirname "$0")/namespaces.sh"
address=tcp://10.77.0.1:8786

ip netns exec $first dask scheduler --interface wire --no-dashboard 2>"$scratch/scheduler.log" &
for host in $first $second; do
  ip netns exec $host dask worker $address --interface wire --nthreads 1 --no-dashboard 2>"$scratch/$host.log" &
done
disown -a
for _ in $(seq 120); do
  [ "$(grep -c 'Register worker' "$scratch/scheduler.log")" -lt 2 ] || break
  sleep 0.5
done

ip netns exec $first wavesmith "$1" "$2" "$3" --out "$scratch/cluster/$4" --cluster $address & command=$!
until [ "$(stat -c %s "$scratch/cluster/.$4.wavesmith-wal" 2>/dev/null || echo 0)" -gt 200000 ]; do
  kill -0 $command || { echo "The command ended before a host could be killed. Give more audio."; exit 1; }
  sleep 0.1
done
stop $second
echo "Killed the second host."
wait $command
wavesmith "$1" "$2" "$3" --out "$scratch/local/$4"
cmp "$scratch/cluster/$4" "$scratch/local/$4" && echo "The two outputs are identical."
