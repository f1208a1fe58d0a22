"""What an earlier release wrote still reads as it did."""

import json
import shutil

import numpy as np
from conftest import ROOT

STORED = ROOT / "tests/fixtures/results_format_1"


def keys_in(value, prefix=""):
    if not isinstance(value, dict):
        return set()
    return {
        name for key in value for name in {prefix + key} | keys_in(value[key], f"{prefix}{key}.")
    }


def test_a_result_of_format_1_is_made_again_with_its_keys_and_its_walk(program):
    shutil.copytree(STORED, program.folder / "out")
    stored = json.loads((STORED / "result.json").read_text())
    result = program.result(
        "simulate", "--steps", 12, "--dims", 4000, "--seed", 3, "--device", "cpu"
    )
    assert keys_in(stored) <= keys_in(result)
    assert set(stored["files"]) <= set(result["files"])
    assert result["product"] == "float32"
    for path in STORED.glob("*.npy"):
        np.testing.assert_allclose(program.array(path.stem), np.load(path), rtol=1e-4, atol=1e-6)
