"""The gramscope command, which hands over to the program inside the package."""

import os
import sys
from pathlib import Path

from gramscope._process import GRANTED_CORES


def main() -> None:
    program = Path(__file__).parent / "bin/gramscope"
    os.sched_setaffinity(0, GRANTED_CORES)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
