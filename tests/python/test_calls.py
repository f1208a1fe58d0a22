"""The installed Python package: its calls, results and errors."""

import html
import json
import math
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

import gramscope


@pytest.fixture
def walk(rng):
    return rng.standard_normal((40, 3000)).cumsum(axis=0)


@pytest.fixture
def blobs(rng):
    labels = np.arange(120) % 2
    return rng.standard_normal((120, 30)) + 3 * labels[:, None], labels


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_simulate_is_the_programs(program):
    words = "--steps 60 --dims 900 --alpha 0.1 --momentum 0.3 --drift 0.2 --decay 0.01 --seed 4"
    stored = program.result("simulate", *words.split(), "--noise", "student-t:7", "--start", "3")
    walk = {"alpha": 0.1, "momentum": 0.3, "drift": 0.2, "decay": 0.01, "seed": 4, "start": 3}
    result = gramscope.simulate(np.int64(60), 900, **walk, noise="student-t", degrees=7)
    assert result.details["options"] == stored["options"]
    assert result.total_variance == pytest.approx(stored["total_variance"])
    for name in ["eigenvalues", "scores", "predicted_scores", "step_lengths", "origin_distances"]:
        np.testing.assert_allclose(getattr(result, name), program.array(name), atol=1e-6)


def test_simulate_takes_arrays_for_each_dimension():
    variances, curvatures = np.linspace(1, 2, 50), np.full(50, 0.5)
    diagonal = gramscope.simulate(20, 50, covariance=variances, curvatures=curvatures)
    full = gramscope.simulate(20, 50, covariance=np.diag(variances), alpha=0.5, start="sphere")
    assert diagonal.critical_radius == pytest.approx(math.sqrt(1 / 0.75))
    assert full.critical_radius == pytest.approx(math.sqrt(1 / 0.75))
    assert diagonal.details["options"]["covariance"] != full.details["options"]["covariance"]


def test_pca_of_an_array_and_of_its_file(walk, tmp_path):
    np.save(tmp_path / "walk.npy", walk)
    singular = np.linalg.svd(walk - walk.mean(0), compute_uv=False)
    for data in (walk, tmp_path / "walk.npy", str(tmp_path / "walk.npy")):
        result = gramscope.pca(data, 3, precision="double")
        np.testing.assert_allclose(result.eigenvalues, singular[:-1] ** 2, rtol=1e-9)
        assert result.scores.shape == (40, 3)
        assert result.p_value > 0.01
        assert result.fit.model == "walk"
        assert result.verdict[0][:30] in repr(result)
    assert list(gramscope.pca(tmp_path / "walk.npy", range="4:", every=2).steps[:2]) == [4, 6]


@pytest.mark.filterwarnings("ignore:no random-walk verdict")
def test_pca_of_checkpoints_by_layer():
    result = gramscope.pca(ROOT / "tests/fixtures/checkpoints/trainer", per_layer=True)
    assert list(result.steps) == [5, 10, 15, 100]
    assert sum(layer.variance_share for layer in result.layers) == pytest.approx(1)


def test_kernel_against_its_closed_form(rng):
    left, right = rng.standard_normal((30, 7)), rng.standard_normal((11, 7))
    lengths = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    cosine = left @ right.T / lengths
    expected = lengths * (cosine * np.arccos(-cosine) + np.sqrt(1 - cosine**2)) / (2 * np.pi)
    matrix = gramscope.kernel(left, "relu", against=right, precision="double").matrix
    np.testing.assert_allclose(matrix, expected, atol=1e-12)
    np.testing.assert_allclose(gramscope.kernel(left, "linear"), left @ left.T, atol=1e-4)


def test_cluster(blobs):
    data, labels = blobs
    result = gramscope.cluster(data, 2, labels=labels)
    np.testing.assert_array_equal(result.labels, labels)
    assert result.accuracy == 1
    assert result.activation in repr(result)


@pytest.mark.filterwarnings("ignore")
def test_results_plot_save_and_show(walk, blobs, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    results = [gramscope.simulate(30, 500), gramscope.pca(walk, 1), gramscope.kernel(walk)]
    for number, result in enumerate([*results, gramscope.cluster(blobs[0], 2)]):
        figure = result.plot()
        assert figure.axes[0].get_xlabel()
        assert figure.axes[0].has_data()
        figure.savefig(tmp_path / "figure.png")
        pyplot.close(figure)

        folder = tmp_path / str(number)
        result.save(folder)
        with pytest.raises(OSError, match="result.json"):
            result.save(folder)
        result.save(str(folder), force=True)
        stored = json.loads((folder / "result.json").read_text())
        assert stored.items() >= result.details.items()
        if not isinstance(result, gramscope.KernelResult):
            inline = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', result._repr_html_())
            assert html.unescape(inline[1]) == (folder / "report.html").read_text()
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "diverges", lambda: gramscope.simulate(10, 10, alpha=5)),
        (ValueError, "seed cannot be -1", lambda: gramscope.simulate(10, 10, seed=-1)),
        (ValueError, "double, mixed, fast", lambda: gramscope.simulate(9, 9, precision="half")),
        (ValueError, "NaN in .*row 1, column 0", lambda: gramscope.pca([[1, 2], [np.nan, 1]])),
        (ValueError, "applies to files", lambda: gramscope.pca(np.eye(3), every=2)),
        (ValueError, "relu", lambda: gramscope.kernel(np.eye(3), "rule")),
        (OSError, "absent.npy", lambda: gramscope.pca("absent.npy")),
        (MemoryError, "needs", lambda: gramscope.simulate(10**6, 10**7)),
    ],
)
def test_errors_carry_the_librarys_message(error, words, call):
    with pytest.raises(error, match=words):
        call()


def test_messages_advise_keywords_that_exist(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("0,1,2\n5,3,8\n2,9,4\n7,1,1\n")
    with pytest.raises(ValueError, match="header=True") as refusal:
        gramscope.kernel(table)
    assert "--" not in str(refusal.value)
    assert gramscope.kernel(table, header=True, delimiter=",").matrix.shape == (3, 3)
    assert len(gramscope.pca(table, header=False, verdict=False).scores) == 4
    with pytest.raises(MemoryError, match="memory= allows"):
        gramscope.simulate(3000, 30_000, memory=10**6)


def test_another_thread_runs_meanwhile_and_can_interrupt():
    # The call would take hours, so it returns only if the timer got the GIL and was heard.
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        gramscope.simulate(200, 10**11)
    assert gramscope.simulate(10, 100).scores.shape == (10, 9)


def test_the_command(tmp_path):
    command = Path(sys.executable).with_name("gramscope")
    done = subprocess.run([command, "--version"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["gramscope", gramscope.__version__]
    assert subprocess.run([command, "pca", "absent"], capture_output=True).returncode == 2


def test_the_wheel_carries_its_libraries(tmp_path):
    maps = python("import gramscope; print(open('/proc/self/maps').read())", tmp_path)
    for name in ["libopenblas", "libgomp", "libhwy", "libminizip", "libgramscope"]:
        paths = set(re.findall(rf"/\S*/{name}\S*", maps))
        assert paths
        assert all("site-packages" in path for path in paths), paths


@pytest.mark.parametrize("order", ["gramscope, numpy, torch", "torch, numpy, gramscope"])
def test_either_import_order(order, tmp_path):
    pytest.importorskip("torch")
    code = f"""import {order}
x = torch.randn(700, 2000, dtype=torch.float64).cumsum(0)
x -= x.mean(0)
ours = gramscope.pca(x, precision="double", verdict=False).eigenvalues[0]
print(ours / torch.linalg.eigvalsh(x @ x.T)[-1].item(), ours / numpy.linalg.norm(x.numpy(), 2)**2)
"""
    assert list(map(float, python(code, tmp_path).split())) == pytest.approx([1, 1])


def test_the_manuals_start_with_working_examples(tmp_path):
    for page in ("README.md", "docs/python.md"):
        example = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)[1]
        assert "0.6" in python(example, tmp_path)
