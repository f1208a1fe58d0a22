#!/usr/bin/env bash
# The stages and jobs, then the comparison with the peers. Both also write JSON into build/.
source "$(dirname "$0")/env.sh"
# A pinned OpenBLAS kernel would slow whichever side has the newer library.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
[[ -e build/lib/libgramscope_cuda.so ]] && export GRAMSCOPE_CUDA_MODULE=$PWD/build/lib/libgramscope_cuda.so
build/bin/gramscope_bench --benchmark_out=build/bench.json
unset GRAMSCOPE_CUDA_MODULE
.venv/bin/python bench/compare.py --json build/compare.json
