"""Several ranks under mpirun, on the CPU and on emulated GPUs."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from conftest import BUILD, EMULATOR, ROOT, launcher, needs_emulator

WALK = ("simulate", "--steps", 30, "--dims", 2000, "--alpha", 0.1, "--drift", 0.1)
EMULATED = os.environ | {"GRAMSCOPE_CUDA_MODULE": str(EMULATOR / "libgramscope_emulated.so")}
JOBS = {
    "walk": (WALK, ["eigenvalues", "scores", "origin_distances", "band_low"]),
    "fewer columns than ranks": (("simulate", "--steps", 2, "--dims", 2), ["eigenvalues"]),
    "tall data": (("pca", "blobs.npy", "--no-verdict"), ["eigenvalues", "scores"]),
    "tall walk": (("simulate", "--steps", 301, "--dims", 5), ["eigenvalues", "scores"]),
    "sweep": ((*WALK, "--momentum", "0,0.5", "--repeats", 4), ["eigenvalues_0", "eigenvalues_1"]),
    "checkpoints": (
        ("pca", ROOT / "tests/fixtures/checkpoints/trainer", "--include", "h.0", "--per-layer"),
        ["eigenvalues", "scores", "step_lengths"],
    ),
    "stored kernel": (("cluster", "blobs.npy", "--clusters", 2), ["labels", "eigenvectors"]),
    "tiled kernel": (
        ("cluster", "blobs.npy", "--clusters", 2, "--activation", "relu", "--memory", "2900K"),
        ["labels", "eigenvectors"],
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_emulator)])
def test_any_number_of_ranks_gives_the_same_result(program, rng, job, device):
    np.save(
        program.folder / "blobs.npy", rng.standard_normal((500, 8)) + rng.choice([0, 9], (500, 1))
    )
    words, names = JOBS[job]
    words = (*words, "--precision", "double")
    assert program.result(*words, "--device", "cpu").get("tiled", False) == (job == "tiled kernel")
    expected = [program.array(name) for name in names]
    # The emulator's normals are rounded differently.
    tolerance = 1e-4 if device == "cuda" and words[0] == "simulate" else 1e-8
    for ranks in {"cpu": (1, 2, 3), "cuda": (3,) if "kernel" in job else (1, 2, 3)}[device]:
        program.launcher = launcher(ranks)
        result = program.result(*words, "--device", device, env=EMULATED, timeout=300)
        assert (f"{ranks} ranks shared the work" in result["notes"]) == (ranks > 1)
        assert result["threads"] * ranks <= max(ranks, os.cpu_count())
        for name, values in zip(names, expected, strict=True):
            np.testing.assert_allclose(program.array(name), values, atol=tolerance * values.max())


@needs_emulator
def test_each_rank_takes_the_gpu_of_its_local_rank(program):
    # Only emulated device 0 has bfloat16 products, and ranks refuse to differ in that.
    program.launcher = launcher(2)
    words = (*WALK, "--precision", "fast", "--device", "cuda")
    assert "ranks differ" in program.run(*words, env=EMULATED, timeout=120).stderr
    for visible, precision in (("0", "fast"), ("1", "mixed")):
        result = program.result(*words, env=EMULATED | {"CUDA_VISIBLE_DEVICES": visible})
        assert result["precision"] == precision


def test_a_failure_on_one_rank_ends_the_job_with_its_message(program, rng):
    data = rng.standard_normal((5, 900))
    data[3, 899] = np.nan
    np.save(program.folder / "bad.npy", data)
    program.launcher = launcher(3)
    done = program.run("pca", "bad.npy", "--out", "out", timeout=120)
    assert done.returncode == 2
    assert "rank 2: NaN in bad.npy: row 3, column 899" in done.stderr
    assert not (program.folder / "out/result.json").exists()

    (program.folder / "file").touch()
    for words, message in [
        ((*WALK, "--out", "file/out"), "cannot write results"),
        (("kernel", "bad.npy", "--activation", "relu"), "only simulate, pca, compare and cluster"),
    ]:
        done = program.run(*words, timeout=120)
        assert done.returncode == 2
        assert message in done.stderr


def test_ranks_with_different_options_are_refused(program):
    words = [
        *launcher(1),
        *program.words(*WALK),
        ":",
        "-n",
        "1",
        *program.words(*WALK, "--seed", 1),
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert "ranks differ" in done.stderr


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_build_without_mpi_refuses_several_ranks(program, variable):
    for part in ("bin/gramscope", *(f"lib/{p.name}" for p in BUILD.glob("lib/libgramscope.so*"))):
        (program.folder / part).parent.mkdir(exist_ok=True)
        shutil.copy(BUILD / part, program.folder / part)
    program.path = program.folder / "bin/gramscope"
    launched = os.environ | {variable: "4"}
    assert "launched as 4 ranks, but this build has no MPI" in program.refusal(*WALK, env=launched)
    assert program.result(*WALK, env=launched | {"GRAMSCOPE_MPI": "off"})["rows"] == 30
    assert program.result(*WALK, env=os.environ | {"SLURM_NTASKS": "4"})["rows"] == 30
