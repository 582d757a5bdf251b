#!/usr/bin/env bash
# Run schemathesis against a server of its own, on the loopback. MODEL may be a gallery: use a copy.
set -euo pipefail
model=${1:?usage: fuzz_server.sh MODEL}
coproc server { exec wavesmith serve "$model" --port 0; }
trap 'kill "$server_PID"' EXIT
read -r address <&"${server[0]}"
# Random bytes are no audio, so a request that fits the schema may rightly be refused.
schemathesis run "$address/openapi.json" --checks all --exclude-checks positive_data_acceptance --max-examples 50
