"""The check that folders depend one way."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize(
    ("source", "header", "reason"),
    [
        ("host/pca/a.cpp", "core/job.hpp", None),
        ("host/io/text/a.cpp", "io/arrays/npy.hpp", None),
        ("host/core/a.hpp", "pca/gram.hpp", "pca/ is not below core/"),
        ("host/walk/a.cpp", "features/rows.hpp", "features/ is not below walk/"),
        ("kernels/a.cu", "cpu/backend.hpp", "cpu/ is not below kernels/"),
        ("host/cli/a.cpp", "core/text.hpp", "only the public headers"),
        ("host/core/a.cpp", "../pca/gram.hpp", "name the header from host/"),
        ("host/new/a.cpp", "core/job.hpp", "no place"),
    ],
)
def test_an_include_goes_only_down(tmp_path, source, header, reason):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    words = [sys.executable, ROOT / "scripts/layers.py", tmp_path]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == (reason is not None)
    assert (reason or "") in done.stderr
