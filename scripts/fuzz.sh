#!/usr/bin/env bash
# Runs libFuzzer with ASan and UBSan on each parser, from the seeds in tests/fuzz/seeds.
# Usage: scripts/fuzz.sh [SECONDS_EACH [PARSER...]]. Findings land in build/fuzz.
source "$(dirname "$0")/env.sh"
seconds=${1:-180}
parsers=("${@:2}")
((${#parsers[@]})) || mapfile -t parsers < <(ls tests/fuzz/seeds)

cmake --preset sanitize -B build/fuzz -DCMAKE_CXX_COMPILER=clang++-22 -DGRAMSCOPE_CUDA=OFF \
  -DGRAMSCOPE_FUZZ=ON >/dev/null
cmake --build build/fuzz --target gramscope_fuzz
for parser in "${parsers[@]}"; do
  mkdir -p "build/fuzz/corpus/$parser"
  GRAMSCOPE_PARSER=$parser build/fuzz/bin/gramscope_fuzz -max_total_time="$seconds" -timeout=20 \
    -artifact_prefix="build/fuzz/$parser-" "build/fuzz/corpus/$parser" "tests/fuzz/seeds/$parser" \
    2>"build/fuzz/$parser.log" || { tail -n 40 "build/fuzz/$parser.log"; exit 1; }
  echo "$parser: $(tail -n 1 "build/fuzz/$parser.log")"
done
