"""Settings that are normal on a cluster, and inputs that claim or say too much."""

import fcntl
import gzip
import io
import os
import resource
import signal
import struct
import subprocess
import unicodedata

import numpy as np
import pytest
from conftest import launcher, wait_for

WALK = ["simulate", "--steps", 400, "--dims", 3000, "--device", "cpu"]


@pytest.mark.parametrize("binding", ["OMP_PROC_BIND=true", "OMP_PLACES=threads"])
def test_binding_leaves_all_threads(program, binding):
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    bound = plain | dict([binding.split("=")])
    expected = program.result(*WALK, env=plain)["threads"]
    assert program.result(*WALK, env=bound)["threads"] == expected


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_limit_on_address_space_runs_or_refuses(program, kind):
    outcomes = set()
    for mebibytes in (100, 200, 300, 400, 500, 650, 800, 950, 1100, 4000):
        done = program.run(
            *WALK,
            env=os.environ | {"OMP_NUM_THREADS": "2"},
            preexec_fn=lambda size=mebibytes << 20: resource.setrlimit(kind, (size, size)),
            timeout=120,
        )
        assert done.returncode == 0 or "ulimit" in done.stderr or "memory" in done.stderr
        outcomes.add(done.returncode)
    assert outcomes == {0, 2}


def test_the_lock_is_on_a_regular_file(program):
    (program.folder / "out").mkdir()
    with open(program.folder / "out/.gramscope-lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run" in program.run(*WALK, "--out", "out").stderr
    program.result(*WALK)
    assert not list((program.folder / "out").glob(".*"))


def test_an_input_that_changes_is_an_error(program):
    data = np.lib.format.open_memmap(program.folder / "a.npy", "w+", "f4", (800, 150_000))
    data[::2, ::997] = 1
    data.flush()
    words = program.words("pca", "a.npy", "--out", "out", "--save-every", 1e-3, "--device", "cpu")
    run = subprocess.Popen(words, cwd=program.folder, stderr=subprocess.PIPE, text=True)
    wait_for(program.folder / "out/restart.state")
    run.send_signal(signal.SIGSTOP)
    with open(program.folder / "a.npy", "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(struct.pack("f", 2))
    run.send_signal(signal.SIGCONT)
    assert "a.npy: it changed during the run" in run.communicate()[1]
    assert not (program.folder / "out/result.json").exists()


def test_a_launcher_that_gives_no_size_is_detected(program):
    program.launcher = [*launcher(2), "env", "-u", "OMPI_COMM_WORLD_SIZE"]
    assert "2 ranks shared the work" in program.result(*WALK)["notes"]
    program.launcher = []
    done = program.run(*WALK, env=os.environ | {"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "4"})
    assert done.returncode != 0
    assert "4 or more ranks" in done.stderr


def test_control_characters_are_escaped(program, rng):
    name = "a\x1b[2J\u009b\r\n"
    rows = [f"{'ab'[i % 2]}\x1b[31m,{rng.random()},{rng.random()}" for i in range(20)]
    (program.folder / name).write_text("\n".join(["k\x1b,x,y", *rows]))
    for words in (
        ["pca", name, "--skip-columns", 1, "--out", f"{name}out"],
        ["pca", name],
        ["pca", f"{name}absent"],
        ["kernel", name, "--against", name, "--activation", "relu", "--skip-columns", 1],
        ["cluster", name, "--clusters", 3, "--label-column", 1],
        ["cluster", "--clusters", name],
    ):
        done = subprocess.run(program.words(*words), cwd=program.folder, capture_output=True)
        text = (done.stdout + done.stderr).decode()
        assert not set(text) & set("\x1b\x9b\r"), text
        assert "a\\x1b[2J\\x9b\\x0d\\x0a" in text


def test_invisible_format_controls_are_escaped_everywhere(program, rng):
    controls = [
        chr(code)
        for code in range(0x110000)
        if unicodedata.category(chr(code)) in ("Cf", "Zl", "Zp")
    ]
    for at in range(0, len(controls), 40):
        name = "é" + "".join(controls[at : at + 40])
        assert name[0] + ascii(name[1:])[1:-1] in program.refusal("pca", name)

    name = "a\u202eb\u2066\u200b\U000e0041"
    (program.folder / name).mkdir()
    for step, row in enumerate(rng.standard_normal((12, 2, 50)).cumsum(0)):
        tensors = {f"{name}.w": row[0], "c.w": row[1]}
        np.savez(program.folder / name / f"{name}step_{step}.npz", **tensors)
    rows = [f"{name}{i % 2},{rng.random()},{rng.random()}" for i in range(20)]
    (program.folder / f"{name}.csv").write_text("\n".join([f"{name},x,y", *rows]))
    for words in (
        ["pca", name, "--per-layer"],
        ["compare", name, name, "--per-layer"],
        ["cluster", f"{name}.csv", "--clusters", 2, "--label-column", 1],
        ["kernel", f"{name}.csv", "--activation", "relu", "--skip-columns", 1],
    ):
        done = program.run(*words, "--out", "out", "--force")
        assert r"a\u202eb\u2066\u200b\U000e0041" in done.stdout, done.stderr
        shown = [path for path in (program.folder / "out").iterdir() if path.suffix != ".npy"]
        for text in (done.stdout, done.stderr, *(path.read_text() for path in shown)):
            assert not set(text) & set(controls)


def npy_header(shape):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def test_claims_are_refused_before_they_are_acted_on(program):
    # What follows the first megabytes is no gzip data, so expanding it would give another error.
    start = gzip.compress(npy_header((2**17, 2**20)) + bytes(2**21))
    (program.folder / "a.npy.gz").write_bytes(start + b"damaged")
    assert "claims 512 GiB" in program.refusal("pca", "a.npy.gz")

    (program.folder / "b.npy").write_bytes(npy_header((2**50, 0)))
    for words in (["pca", "--every", 2], ["cluster", "--clusters", 2]):
        assert "no columns" in program.refusal(*words, "b.npy")

    header = b'{"w":{"dtype":"F32","data_offsets":[0,4],"shape":[' + b"1," * 200_000 + b"1]}}"
    (program.folder / "run").mkdir()
    for step in (1, 2):
        path = program.folder / f"run/{step}.safetensors"
        path.write_bytes(struct.pack("Q", len(header)) + header + bytes(4))
    assert "limit of 100,000 items" in program.refusal("pca", "run")
