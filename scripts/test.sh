#!/usr/bin/env bash
# The C++ suite optimised and under sanitizers, then the program and the packages as users run them.
source "$(dirname "$0")/env.sh"
for preset in release sanitize; do
  scripts/build.sh "$preset"
  ctest --preset "$preset"
done
scripts/wheel.sh
.venv/bin/pytest -q
