#!/usr/bin/env bash
# Everything that needs a GPU, in under ten minutes: the tests, the sanitizer and the benchmarks.
# Each step has a time limit and a log in the folder given. A failed one does not stop the others.
set -uo pipefail
cd "$(dirname "$0")/.."
out="${1:?usage: ci/gpu-all.sh FOLDER}"
mkdir -p "$out"
status=0

step() {
    local start=$SECONDS verdict=passed
    timeout --kill-after=3 "$2" "${@:3}" >"$out/$1.log" 2>&1 || { verdict="FAILED ($?)"; status=1; }
    tail -n 5 "$out/$1.log"
    echo "== $1: $verdict in $((SECONDS - start)) s"
}

step tests 240 ci/gpu.sh -q --large --numprocesses=auto --maxprocesses=14 --dist=worksteal
for tool in memcheck racecheck; do
    step "$tool" 50 compute-sanitizer --error-exitcode 1 --tool "$tool" python -m ci.sanitize
done
step benchmarks 240 benchmarks/gpu.sh "$out"
exit $status
