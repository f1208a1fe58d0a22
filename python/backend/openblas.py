"""Fetches the OpenBLAS that the wheel and the bundle carry into build/openblas.

A distribution's can be years older than the node that it is shipped to, and takes a processor that
it does not know for a Pentium 4. conda-forge's is current, shares our OpenMP threads and needs no
newer C library, so it stands in for the one that the build has linked.
"""

import asyncio
import sys
from pathlib import Path

PREFIX = Path(__file__).resolve().parents[2] / "build/openblas"
PACKAGE = "libopenblas >=0.3.30 *openmp*"
PATIENCE_SECONDS = 120


async def install() -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [PACKAGE], virtual_packages=machine)
    # Not its dependencies: the compiler's own OpenMP and Fortran libraries serve it.
    alone = [record for record in records if record.name.normalized == "libopenblas"]
    await rattler.install(alone, PREFIX, show_progress=False)


def fetch() -> Path:
    """Returns the library's folder, which is empty where conda-forge cannot be reached."""
    folder = PREFIX / "lib"
    if not (folder / "libopenblas.so.0").exists():
        try:
            asyncio.run(asyncio.wait_for(install(), PATIENCE_SECONDS))
        except Exception as error:  # rattler's errors have no common base.
            print(
                f"No OpenBLAS from conda-forge ({error!r}), so this system's is shipped. "
                "`gramscope doctor` tells whether it knows a node's processor.",
                file=sys.stderr,
            )
    return folder


if __name__ == "__main__":
    fetch()
