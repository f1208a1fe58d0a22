#!/usr/bin/env bash
# Usage: scripts/build.sh PRESET [TARGET...]. CMAKE_ARGS holds further options for CMake.
source "$(dirname "$0")/env.sh"
preset=$1
shift
read -ra options <<<"${CMAKE_ARGS:-}"
cmake --preset "$preset" --log-level=WARNING "${options[@]}" >/dev/null
cmake --build --preset "$preset" --target "${@:-all}"
