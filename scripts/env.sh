# Sourced by the other scripts: enters the repository and its conda environment, if it has one.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ -d .conda/conda-meta ]]; then
  export CONDA_PREFIX=$PWD/.conda PATH=$PWD/.conda/bin:$PATH CMAKE_PREFIX_PATH=$PWD/.conda
  set +u
  for script in .conda/etc/conda/activate.d/*.sh; do [[ ! -f $script ]] || source "$script" >/dev/null; done
  set -u
fi
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
