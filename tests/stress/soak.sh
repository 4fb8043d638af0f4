#!/usr/bin/env bash
# soak.sh BUILD [CTEST ARGUMENT...]: runs the stress tests at their full size, and shows the figures.
# STRESS_SEED picks other work; `-R storm` picks some tests.
set -euo pipefail
build=${1:?usage: tests/stress/soak.sh BUILD [CTEST ARGUMENT...]}
shift

export STRESS_SOAK=1 STRESS_SEED=${STRESS_SEED:-1}
echo "soak: STRESS_SEED=$STRESS_SEED"
exec ctest --test-dir "$build" -L soak --verbose --no-tests=error --timeout 7200 "$@"
