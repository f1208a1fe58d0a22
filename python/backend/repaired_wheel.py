"""scikit-build-core's backend, followed by auditwheel, so that every wheel carries its libraries.

auditwheel also renames them, which keeps them apart from the copies in NumPy and PyTorch.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import openblas
from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

CUDA_LIBRARIES = ["libcu[bs]*", "libcuda*", "libnv*"]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as work:
        plain = Path(work, build.build_wheel(work, config_settings))
        excluded = [f"--exclude={pattern}" for pattern in CUDA_LIBRARIES]
        repair = ["auditwheel", "repair", *excluded, "--wheel-dir", f"{work}/out", str(plain)]
        search = filter(None, [str(openblas.fetch()), os.environ.get("LD_LIBRARY_PATH")])
        environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(search)}
        subprocess.run([sys.executable, "-m", *repair], check=True, env=environment)
        (wheel,) = Path(work, "out").iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name
