#!/usr/bin/env bash
# The C++ suite optimised and under sanitizers, then the program and the packages as users run them.
source "$(dirname "$0")/env.sh"
# Tests share the cores, so idle threads must not spin.
export OMP_WAIT_POLICY=passive
for preset in release sanitize; do
  scripts/build.sh "$preset"
  ctest --preset "$preset" -j "$(nproc)"
done
scripts/wheel.sh
.venv/bin/pytest -q -n "$(nproc)"
