"""The tutorial's commands run, and print what it shows."""

import difflib
import os
import re
import shlex
import subprocess
import sys

from conftest import ROOT, Program

PAGE = ROOT / "docs/tutorial.md"


def run_tutorial(folder):
    """Yields each command with the output that the page shows, and the real one."""
    page = PAGE.read_text()
    (folder / "train.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    for block in re.findall(r"```console\n(.*?)```", page, re.S):
        for command, shown in re.findall(r"^\$ ([^\n]*)\n(.*?)(?=^\$ |\Z)", block, re.S | re.M):
            name, *words = shlex.split(command)
            program = {"python": sys.executable, "gramscope": Program.path}[name]
            # So small a network only keeps PyTorch's threads waiting for each other.
            env = os.environ | {"OMP_NUM_THREADS": "1"} if name == "python" else None
            done = subprocess.run(
                [program, *words], cwd=folder, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            yield command, shown, done.stdout


def words_of(output):
    """Numbers differ a little from one machine to the next."""
    return re.findall(r"[A-Za-z]{3,}", output)


def test_the_tutorial_is_true(tmp_path):
    commands = list(run_tutorial(tmp_path))
    assert len(commands) >= 5
    for command, shown, real in commands:
        assert words_of(shown)[:15] == words_of(real)[:15], command
        matcher = difflib.SequenceMatcher(None, words_of(shown), words_of(real), autojunk=False)
        assert matcher.ratio() > 0.85, f"{command}\n{real}"
    for picture in re.findall(r"\(pictures/(.*?)\)", PAGE.read_text()):
        assert (ROOT / "docs/pictures" / picture).exists()
        assert list(tmp_path.glob(f"results/*/{picture}"))
