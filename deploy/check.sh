#!/usr/bin/env bash
# What can be checked of the image with no engine: its install, its health check and its stop.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT

PIP_COMPILE=0 sh deploy/install.sh "$PWD" "$scratch/venv" realsense
cd "$scratch"
image=(env -i PATH="$scratch/venv/bin" HOME="$scratch" XDG_RUNTIME_DIR="$scratch")
if "${image[@]}" handwire status 2>/dev/null; then
    echo "healthy with no service" >&2
    exit 1
fi
"${image[@]}" handwire demo generated: >demo.log &
for _ in $(seq 60); do
    "${image[@]}" handwire status >/dev/null 2>&1 && break
    sleep 2
done
"${image[@]}" handwire status
address=$(grep -o 'http://[^#]*' demo.log)
"${image[@]}" python -c "import sys, urllib.request as u; u.urlopen(sys.argv[1])" "${address}viewer.js"
kill -TERM $!
wait $!
