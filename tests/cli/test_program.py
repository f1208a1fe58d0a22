"""Options, result folders, progress and interruption."""

import fcntl
import os
import pty
import resource
import select
import signal
import subprocess

import numpy as np
import pytest
from conftest import BUILD, assert_pca_of, wait_for

SMALL = ("simulate", "--steps", 40, "--dims", 600)
ENDLESS = ("simulate", "--steps", 500, "--dims", "1e12", "--device", "cpu")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("mode", "dtype"), [("double", np.float64), ("mixed", np.float32)])
def test_saved_trajectory_has_the_stored_spectrum(program, mode, dtype):
    process = ("--alpha", 0.05, "--momentum", 0.5, "--drift", 0.1, "--decay", 0.01, "--seed", 3)
    result = program.result(*SMALL, *process, "--precision", mode, "--save-trajectory")
    trajectory = program.array("trajectory")
    assert (trajectory.shape, trajectory.dtype) == ((40, 600), dtype)
    assert_pca_of(program, trajectory)
    assert (result["format_version"], result["rows"], result["dims"]) == (1, 40, 600)
    assert result["options"]["seed"] == 3
    assert result["warnings"] == []
    np.testing.assert_allclose(
        result["explained_variance_ratio"],
        program.array("eigenvalues")[:10] / result["total_variance"],
    )
    assert len(result["prediction"]["leading_eigenvalues"]) == 10


def test_summary_and_quiet(program):
    assert "eigenvalue  predicted" in program.run(*SMALL).stdout
    done = program.run(*SMALL, "--quiet")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert list(program.folder.iterdir()) == []


def test_counts_are_decimal_in_every_spelling(program):
    for spelling in ("2000", "2e3", "2,000", "2_000", "02000"):
        assert program.result("simulate", "--steps", 5, "--dims", spelling)["dims"] == 2000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--alpha", 2.5), "diverges"),
        (("--momentum", 1.5), "diverges"),
        (("--alpha", "much"), "--alpha"),
        (("--components", "2,5"), "--components"),
        (("--seed", -1), "--seed"),
        (("--precision", "half"), "half"),
        (("--device", "tpu"), "unknown device"),
        (("--memory", "lots"), "--memory"),
        (("--memory", "10K"), "needs"),
        (("--colour",), "--colour"),
    ],
)
def test_bad_options(program, words, message):
    assert message in program.refusal(*SMALL, *words)


def test_a_job_that_cannot_fit_says_what_it_needs(program):
    assert "needs 14.6 TiB" in program.refusal("simulate", "--steps", "1e6", "--dims", "1e7")


def test_constant_data_warns(program):
    np.save(program.folder / "x.npy", np.full((5, 9), 0.1))
    result = program.result("pca", "x.npy")
    assert result["total_variance"] == 0
    assert "constant" in program.run("pca", "x.npy", "--quiet").stderr


def test_results_are_replaced_only_with_force_and_success(program):
    out = program.folder / "out"
    program.result(*SMALL, "--save-trajectory")
    (out / "notes.txt").write_text("mine")
    before = contents(out)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    for words, options, status, message in [
        (SMALL, {}, 2, "--force"),
        ((*SMALL, "--force", "--alpha", 9), {}, 2, "diverges"),
        ((*SMALL, "--force"), {"preexec_fn": limit_files}, 1, "cannot write"),
        (("pca", "out/trajectory.npy", "--force"), {}, 2, "would replace the input"),
    ]:
        done = program.run(*words, "--out", "out", **options)
        assert done.returncode == status
        assert message in done.stderr
        assert contents(out) == before

    result = program.result(*SMALL, "--seed", 1)
    assert set(contents(out)) == {*result["files"], "result.json", "notes.txt"}
    assert "trajectory.npy" not in result["files"]


def test_an_unusable_folder_is_found_before_the_work(program):
    (program.folder / "file").touch()
    done = program.run(*ENDLESS, "--out", "file/out", timeout=60)
    assert done.returncode == 2
    assert "cannot write results" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_job_owns_its_folder_and_stops_cleanly(program, number):
    with subprocess.Popen(program.words(*ENDLESS, "--out", "out"), cwd=program.folder) as job:
        try:
            wait_for(program.folder / "out/.gramscope-partial")
            assert "another run" in program.run(*SMALL, "--out", "out").stderr
            job.send_signal(number)
            assert job.wait(60) == (-number if number == signal.SIGINT else 128 + number)
        finally:
            job.kill()
    assert {path.name for path in program.folder.rglob("*")} <= (
        {"out", "restart.state"} if number == signal.SIGTERM else set()
    )


def test_ctrl_c_stops_a_calling_script(program):
    words = ["bash", "-c", '"$@"; echo went on', "bash", *program.words(*ENDLESS, "--out", "out")]
    options = {"cwd": program.folder, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(words, **options) as script:
        wait_for(program.folder / "out/.gramscope-partial")
        os.killpg(script.pid, signal.SIGINT)
        assert script.communicate(timeout=60)[0] == b""


def test_ctrl_c_also_kills_a_job_that_waits_for_a_full_pipe(program):
    words = program.words(*SMALL, "--out", "out", "--json")
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen(words, cwd=program.folder, stdout=writer) as job:
        wait_for(program.folder / "out/result.json")
        job.send_signal(signal.SIGINT)
        assert job.wait(60) == -signal.SIGINT
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_was_inherited_as_ignored_stays_so(program, number):
    with subprocess.Popen(
        program.words(*ENDLESS, "--out", "out"),
        cwd=program.folder,
        preexec_fn=lambda: signal.signal(number, signal.SIG_IGN),
    ) as job:
        try:
            wait_for(program.folder / "out/.gramscope-partial")
            job.send_signal(number)
            job.send_signal(signal.SIGUSR1)
            wait_for(program.folder / "out/restart.state")
            (program.folder / "out/restart.state").unlink()
            job.send_signal(signal.SIGUSR1)
            wait_for(program.folder / "out/restart.state")
        finally:
            job.kill()
    assert job.returncode == -signal.SIGKILL


def test_a_failed_save_is_told_while_the_job_runs(program):
    with subprocess.Popen(
        program.words(*ENDLESS, "--out", program.folder / "out", "--quiet", "--save-every", 0.01),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    ) as job:
        try:
            assert select.select([job.stderr], [], [], 60)[0]
            assert (
                "restart state was not saved: cannot write restart.state" in job.stderr.readline()
            )
            assert job.poll() is None
        finally:
            job.kill()


def test_a_full_disk_gives_status_1(program):
    assert "of disk space" in program.refusal(*ENDLESS, "--save-trajectory", status=1, timeout=60)
    with open("/dev/full", "w") as full:
        for words in (SMALL, ["--version"]):
            assert subprocess.run(program.words(*words), stdout=full).returncode == 1


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(program):
    screen, terminal = pty.openpty()
    with (
        subprocess.Popen(program.words(*ENDLESS), stderr=terminal) as shown,
        subprocess.Popen(program.words(*ENDLESS), stderr=subprocess.PIPE, text=True) as logged,
    ):
        try:
            line = logged.stderr.readline()
            bar = os.read(screen, 1000)
        finally:
            shown.kill()
            logged.kill()
    assert line.startswith("gram: ")
    assert line.endswith(" left\n")
    assert bar.startswith(b"\rgram [")


def test_cuda_never_falls_back_and_auto_says_why_it_did(program):
    environment = {**os.environ, "GRAMSCOPE_CUDA_MODULE": "/absent.so"}
    assert "no CUDA module" in program.refusal(
        *SMALL, "--device", "cuda", status=1, env=environment
    )
    # A job that is too small for a GPU does not look for one.
    assert program.result(*SMALL, env=environment)["warnings"] == []
    large = ("simulate", "--steps", 300, "--dims", "1e6", "--threads", 1, "--band", 0)
    result = program.result(*large, env=environment)
    assert result["device"].startswith("cpu")
    assert "no CUDA module" in result["warnings"][0]
    doctor = program.run("doctor", env=environment)
    assert doctor.returncode == 0
    assert "none is usable: there is no CUDA module" in doctor.stdout


def test_devices_are_chosen_by_number(program):
    module = BUILD / "tests/emulator/libgramscope_emulated.so"
    if not module.exists():
        pytest.skip("built without the CUDA toolkit")
    environment = {**os.environ, "GRAMSCOPE_CUDA_MODULE": str(module)}
    newer = program.result(*SMALL, "--precision", "fast", "--device", "cuda", env=environment)
    assert (newer["device"][:6], newer["precision"]) == ("cuda:0", "fast")
    older = program.result(*SMALL, "--precision", "fast", "--device", "cuda:1", env=environment)
    assert (older["device"][:6], older["precision"]) == ("cuda:1", "mixed")
    assert "ran as mixed" in older["notes"][0]
    assert "sees 2 GPUs" in program.refusal(*SMALL, "--device", "cuda:2", env=environment)
