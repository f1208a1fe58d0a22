#!/usr/bin/env bash
# Formatting and static checks of all code. With --fix it only reformats.
source "$(dirname "$0")/env.sh"
mapfile -t sources < <(git ls-files -co --exclude-standard '*.cpp' '*.hpp' '*.h' '*.cu' '*.cuh')
if [[ ${1:-} == --fix ]]; then
  clang-format-19 -i "${sources[@]}"
  exec .venv/bin/ruff format -q
fi
clang-format-19 --dry-run --Werror "${sources[@]}"
.venv/bin/ruff format -q --check
.venv/bin/ruff check -q
.venv/bin/mypy
.venv/bin/python scripts/layers.py

# Configured without nvcc, so that the kernels appear once, as C++ through the emulator's header.
cmake --preset sanitize -B build/lint -DGRAMSCOPE_BENCHMARKS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
  -DGRAMSCOPE_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python" >/dev/null
# From version 22 on, clang-tidy leaves out system headers, which took most of its time. One Highway
# target is enough for the checks, and much faster.
run-clang-tidy-22 -quiet -j "$(nproc)" -p build/lint -extra-arg=-Wno-unknown-warning-option \
  -extra-arg=-DHWY_COMPILE_ONLY_STATIC -config-file .clang-tidy "${@:-^(?!.*/\.venv/)}" 2>&1 |
  { grep -Ev '^(\[.*clang-tidy|[0-9]+ warnings? generated|Running clang-tidy|$)' || true; }
