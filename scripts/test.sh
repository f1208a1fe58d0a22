#!/usr/bin/env bash
# The C++ suite optimised and under sanitizers, then the program as users run it.
source "$(dirname "$0")/env.sh"
for preset in release sanitize; do
  scripts/build.sh "$preset"
  ctest --preset "$preset"
done
.venv/bin/pytest -q
