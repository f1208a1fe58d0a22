#!/usr/bin/env bash
# Builds the unit tests without nvcc, and runs them on the CPU and under the emulator.
# Usage: scripts/unit.sh [PATTERN], where PATTERN is a GoogleTest filter such as 'Pca.*'.
source "$(dirname "$0")/env.sh"
scripts/build.sh release unit_tests
export GRAMSCOPE_CUDA_MODULE=$PWD/build/tests/emulator/libgramscope_emulated.so
export GRAMSCOPE_TEST_DATA=${GRAMSCOPE_TEST_DATA:-$PWD/../shared/data}
export GTEST_TOTAL_SHARDS=$CMAKE_BUILD_PARALLEL_LEVEL OMP_WAIT_POLICY=passive
seq 0 $((GTEST_TOTAL_SHARDS - 1)) | xargs -P 0 -I {} env GTEST_SHARD_INDEX={} \
  build/bin/gramscope_tests --gtest_brief=1 --gtest_filter="${1:-*}"
