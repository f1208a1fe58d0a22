# Sourced by the other scripts: enters the repository and its conda environment, if it has one.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ -d .conda/conda-meta ]]; then
  export CONDA_PREFIX=$PWD/.conda PATH=$PWD/.conda/bin:$PATH CMAKE_PREFIX_PATH=$PWD/.conda
  # The linker from conda-forge looks for a library's own dependencies only where it is told to.
  export LDFLAGS="${LDFLAGS:-} -Wl,-rpath,$CONDA_PREFIX/lib -Wl,-rpath-link,$CONDA_PREFIX/lib"
  set +u
  for script in .conda/etc/conda/activate.d/*.sh; do [[ ! -f $script ]] || source "$script" >/dev/null; done
  set -u
fi
# Without stored bytecode, each process that imports PyTorch compiles it for a quarter of a minute.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=$PWD/build/pycache
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
