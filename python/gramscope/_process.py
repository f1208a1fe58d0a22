"""What must be known of the process before the engine's libraries load."""

import os
import resource
from pathlib import Path

# With OMP_PROC_BIND set, OpenMP binds the loading thread to one of these.
GRANTED_CORES = os.sched_getaffinity(0)


def _require_address_space() -> None:
    """OpenBLAS maps 128 MiB for each thread as it loads, and tries forever where that fails."""
    named = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(int(named) if named.isdigit() else 2**20, os.cpu_count() or 1)
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        limit, _ = resource.getrlimit(kind)
        if limit == resource.RLIM_INFINITY:
            continue
        used = int(Path("/proc/self/statm").read_text().split()[field]) * resource.getpagesize()
        if limit < used + (threads + 1) * 2**27:
            raise MemoryError(
                "the limit on address space (ulimit -v or -d) is too low for BLAS to start; "
                "raise it, or set a lower OMP_NUM_THREADS"
            )


_require_address_space()
