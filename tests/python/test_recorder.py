import copy
import resource
import signal
import subprocess
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pytest
from conftest import ROOT

import gramscope
from gramscope import Recorder


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs/run.gsr"


@pytest.fixture
def walk(rng):
    """Narrower than the sketch, which then keeps every distance."""
    return rng.standard_normal((30, 900)).cumsum(axis=0) + 1e6


def record(path, rows, **options):
    with Recorder([rows[0]], path, width=1000, **options) as recorder:
        for row in rows[1:]:
            recorder.record(parameters=[row])
    return recorder


def assert_holds(path, rows):
    expected = np.linalg.svd(rows - rows.mean(0), compute_uv=False)[:-1] ** 2
    np.testing.assert_allclose(gramscope.pca(path).eigenvalues, expected, rtol=1e-4)


def test_float16_is_recorded_as_it_lies(path, rng):
    torch = pytest.importorskip("torch")
    rows = rng.standard_normal((6, 900)).cumsum(axis=0).astype(np.float16)
    frozen = np.zeros(4_000_000, np.float16)
    parts = [torch.nn.Parameter(part.clone()) for part in torch.tensor(rows[0]).split(300)]
    tracemalloc.start()
    with Recorder([*parts, frozen], path, width=1000) as recorder, torch.no_grad():
        for row in rows[1:]:
            for part, values in zip(parts, torch.tensor(row).split(300), strict=True):
                part.copy_(values)
            recorder.record()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frozen.nbytes / 4
    assert_holds(path, rows.astype(np.float64))


def test_a_real_network(program, rng):
    torch = pytest.importorskip("torch")
    from sklearn.datasets import load_digits

    torch.manual_seed(0)
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    layers = [torch.nn.Conv2d(1, 32, 3), torch.nn.ReLU(), torch.nn.Conv2d(32, 32, 3)]
    layers += [torch.nn.Flatten(), torch.nn.Linear(512, 400), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(400, 10))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    def weights():
        return torch.cat([tensor.detach().flatten() for tensor in model.parameters()]).numpy()

    exact = [weights()]
    recorder = Recorder(model, program.folder / "run.gsr")
    for batch in rng.integers(len(images), size=(150, 32)):
        optimizer.zero_grad()
        outputs = model(images[batch].float().view(-1, 1, 8, 8) / 16)
        torch.nn.functional.cross_entropy(outputs, labels[batch]).backward()
        optimizer.step()
        recorder.record()
        exact.append(weights())

    centred = np.array(exact, np.float64) - np.mean(exact, axis=0, dtype=np.float64)
    values = np.linalg.eigvalsh(centred @ centred.T)[::-1]
    result = program.result("pca", "run.gsr")
    assert centred.shape[1] > 7 * result["dims"]
    assert result["steps"] == list(range(151))
    assert result["explained_variance_ratio"][:5] == pytest.approx(values[:5] / values.sum(), 0.05)


def test_an_existing_file_is_never_overwritten(path, walk):
    record(path, walk)
    before = path.read_bytes()
    with pytest.raises(OSError, match="exists"):
        record(path, walk)
    with pytest.raises(ValueError, match="width 1000 and seed 0"):
        record(path, walk, resume=True, seed=1)
    with pytest.raises(ValueError, match="900 parameters, but these are 899"):
        record(path, walk[:, 1:], resume=True)
    with pytest.raises(ValueError, match="other tensors"):
        Recorder([walk[0, :1], walk[0, 1:]], path, width=1000, resume=True)
    writing = Recorder(walk[-1], path, width=1000, resume=True)
    with writing, pytest.raises(OSError, match="another recorder"):
        record(path, walk, resume=True)
    assert path.read_bytes() == before
    path.write_text("notes")
    with pytest.raises(ValueError, match="not a recording"):
        record(path, walk, resume=True)


def test_resuming_finds_the_step_of_the_checkpoint(path, walk):
    record(path, np.concatenate([walk[:11], walk[11:20] + 5]), resume=True)
    assert record(path, walk[10:], resume=True).step == 29
    assert_holds(path, walk)
    with pytest.raises(ValueError, match="never had these parameters"):
        record(path, walk[:1] + 1, resume=True)


@pytest.mark.parametrize("step", [0, 1, 28, 29])
def test_a_step_that_does_not_rise_is_refused(path, walk, step):
    with Recorder([walk[0]], path, width=1000) as recorder:
        for row in walk[1:]:
            recorder.record(parameters=[row])
        recorder.record(29)
        with pytest.raises(ValueError, match="steps must rise"):
            recorder.record(step, parameters=[walk[-1] + 1])
        assert recorder.step == 29
    resumed = Recorder([walk[-1]], path, width=1000, resume=True)
    with resumed, pytest.raises(ValueError, match="steps must rise"):
        resumed.record(step, parameters=[walk[-1] + 1])
    assert_holds(path, walk)


@pytest.mark.parametrize(
    ("made_at", "loaded", "step"), [(0, 29, None), (0, 7, None), (0, 29, 1), (8, 20, None)]
)
def test_a_checkpoint_loaded_after_the_recorder_hides_nothing(
    path, walk, rng, made_at, loaded, step
):
    record(path, walk)
    before = path.read_bytes()
    with Recorder([walk[made_at]], path, width=1000, resume=True) as recorder:
        onward = [walk[loaded] + rng.standard_normal(900)]
        with pytest.raises(ValueError, match=f"go on from step {loaded}"):
            recorder.record(step, parameters=onward)
        assert path.read_bytes() == before
        recorder.record(loaded, parameters=[walk[loaded]])
        recorder.record(parameters=onward)
    assert_holds(path, np.r_[walk[: loaded + 1], onward])


def test_another_run_is_never_added(path, walk, rng):
    record(path, walk)
    before = path.read_bytes()
    sibling = walk[0] + rng.standard_normal((40, 900)).cumsum(axis=0)
    for weights in (sibling[0], sibling[29], walk[-1] + 20):
        with pytest.raises(ValueError, match="never had these parameters"):
            Recorder([weights], path, width=1000, resume=True)
    for made_at, weights, step, message in [
        (0, sibling[0], None, "29 rows would be lost"),
        (0, sibling[29], 30, "go on from step"),
        (29, walk[-1] + 20, None, "far from all"),
    ]:
        recorder = Recorder([walk[made_at]], path, width=1000, resume=True)
        with recorder, pytest.raises(ValueError, match=message):
            recorder.record(step, parameters=[weights])
    assert path.read_bytes() == before


def test_a_job_killed_before_its_first_checkpoint_starts_again(path, walk, rng):
    record(path, walk[:20])
    record(path, walk[:5], resume=True)
    assert_holds(path, walk[:20])
    # A GPU does not repeat its sums exactly.
    again = np.r_[walk[:1], walk[1:] + 1e-3 * rng.standard_normal((29, 900))]
    record(path, again, resume=True)
    assert_holds(path, again)


@pytest.mark.parametrize("checkpoint", [6, 13, 19, 21, 24])
@pytest.mark.parametrize(("pull", "drift"), [(0, 0), (0, 3), (1, 0)])
def test_resuming_from_a_checkpoint_that_was_not_recorded(path, rng, checkpoint, pull, drift):
    def train(weights, steps):
        rows = [weights]
        for _ in range(steps):
            rows.append((1 - pull) * rows[-1] + drift + rng.standard_normal(900))
        return rows

    killed = train(rng.standard_normal(900), 24)
    with Recorder([killed[0]], path, width=1000) as recorder:
        for step in range(5, 21, 5):
            recorder.record(step, parameters=[killed[step]])
    rows = np.array(killed[:checkpoint] + train(killed[checkpoint], 40 - checkpoint))
    with pytest.warns(UserWarning, match="exactly these parameters"):
        recorder = Recorder([rows[checkpoint]], path, width=1000, resume=True)
    for step in range(checkpoint // 5 * 5 + 5, 41, 5):
        recorder.record(step, parameters=[rows[step]])
    expected = np.linalg.svd(rows[::5] - rows[::5].mean(0), compute_uv=False)[:-1] ** 2
    np.testing.assert_allclose(gramscope.pca(path, verdict=False).eigenvalues, expected, rtol=1e-4)


def test_a_real_job_resumes_from_any_checkpoint_with_a_fresh_optimizer(path):
    torch = pytest.importorskip("torch")
    from sklearn.datasets import load_digits

    torch.manual_seed(0)
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))

    def train(kind, rate, steps):
        optimizer = kind(model.parameters(), rate)
        with Recorder(model, path, width=1000, resume=True) as recorder:
            for batch in torch.randint(len(images), (steps, 32)):
                optimizer.zero_grad()
                outputs = model(images[batch].float() / 16)
                torch.nn.functional.cross_entropy(outputs, labels[batch]).backward()
                optimizer.step()
                recorder.record()
                checkpoints[recorder.step] = copy.deepcopy(model.state_dict())

    for kind, rate in [(torch.optim.Adam, 3e-3), (partial(torch.optim.SGD, momentum=0.9), 0.05)]:
        checkpoints = {}
        train(kind, rate, 60)
        for step in range(60, 0, -7):
            model.load_state_dict(checkpoints[step])
            train(kind, rate, 3)
            assert list(gramscope.pca(path, verdict=False).steps) == list(range(step + 4))
        path.unlink()


def test_a_torn_end_is_written_over_and_a_damaged_record_left_out(path, walk):
    record(path, walk[:21])
    path.write_bytes(path.read_bytes()[:-1234])
    assert_holds(path, walk[:20])
    record(path, walk[19:], resume=True)
    assert_holds(path, walk)
    damaged = bytearray(path.read_bytes())
    damaged[-5000] ^= 1
    path.write_bytes(damaged)
    with pytest.warns(UserWarning, match="1 damaged record"):
        assert_holds(path, np.delete(walk, 28, axis=0))
    damaged[100] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="header"):
        gramscope.pca(path)


def test_a_full_disk_loses_nothing(path, walk):
    recorder = Recorder([walk[0]], path, width=1000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            recorder.record(parameters=[walk[1]])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for row in walk[1:]:
        recorder.record(parameters=[row])
    assert_holds(path, walk)


@pytest.mark.filterwarnings("ignore")
def test_every_recorded_step_survives_a_kill(path):
    code = f"""import gramscope, numpy
x = numpy.zeros(50)
recorder = gramscope.Recorder(iter([x]), {str(path)!r}, width=64)
for _ in range(10**5):
    x += 1
    recorder.record()
    print(recorder.step, flush=True)"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as training:
        printed = [training.stdout.readline() for _ in range(20)]
        time.sleep(0.01)
        training.send_signal(signal.SIGKILL)
        printed += training.stdout.readlines()
    result = gramscope.pca(path, 1, verdict=False)
    assert len(result.steps) - 1 - len(printed) in (0, 1)
    np.testing.assert_allclose(abs(np.diff(result.scores[:, 0])), np.sqrt(50), rtol=1e-6)


def test_a_recording_shows_weight_decay(tmp_path, rng):
    weights = 300 * rng.standard_normal(5000)
    with gramscope.Recorder([weights], tmp_path / "run.gsr", width=2000) as recorder:
        for _ in range(60):
            weights += rng.standard_normal(5000) - 1e-3 * weights
            recorder.record()
    test = gramscope.pca(tmp_path / "run.gsr", range="5:").long_range
    assert (test.finding, test.decay_explains, test.windows[0].first_step) == ("directed", True, 5)


def test_a_diverged_step_is_named(path, walk):
    walk[7:, 3] = np.nan
    record(path, walk)
    with pytest.raises(ValueError, match='step 7; use range=":6"'):
        gramscope.pca(path)


@pytest.mark.filterwarnings("ignore")
def test_a_stored_recording_of_format_1_opens_and_resumes(tmp_path):
    rows = np.sin(np.outer(np.arange(1, 6), np.arange(100)))
    path = tmp_path / "old.gsr"
    path.write_bytes((ROOT / "tests/fuzz/seeds/recording/format_1").read_bytes())
    assert list(gramscope.pca(path).steps) == [0, 1, 2, 3, 4]
    assert Recorder([rows[3]], path, width=16, seed=5, resume=True).step == 3
