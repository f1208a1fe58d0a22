#!/usr/bin/env bash
# Builds the Python wheel into build/dist, and installs it in .venv.
source "$(dirname "$0")/env.sh"
rm -rf build/dist
# The compiler's name is part of ccache's key, and this is the one that CMake picks.
export CXX=${CXX:-c++}
PATH=$PWD/.venv/bin:$PATH pip wheel -q --no-deps --no-build-isolation -w build/dist -Cbuild-dir=build/wheel .
.venv/bin/pip install -q --no-deps --force-reinstall build/dist/*.whl
