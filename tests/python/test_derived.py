"""What is built on the spectrum keeps the bounds of docs/precision.md, against a float64 SVD."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.signal import lfilter

import gramscope

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BOUNDS = {"mixed": 1e-4, "double": 1e-6}
KINDS = ["walk", "smooth", "partly frozen", "badly scaled", "low rank", "equal entries"]


def make_run(rng, kind, rows, dims):
    """From a start of its own, which lies far from any other run's."""
    steps = rng.standard_normal((rows, dims))
    if kind == "smooth":
        time = np.linspace(0, 1, rows)[:, None]
        steps = np.exp(-time * rng.uniform(0, 10 ** rng.uniform(-1, 1), dims)) * steps[0]
    elif kind == "partly frozen":
        steps[rows // 2 :] = steps[:, : dims // 2] = 0
    elif kind == "badly scaled":
        steps *= 10 ** rng.uniform(-2, 2, (rows, 1)) * 10 ** rng.uniform(-3, 1, dims)
    elif kind == "low rank":
        steps = (steps[:, :4] * [1, 0.1, 0.01, 0.001]) @ rng.standard_normal((4, dims))
    elif kind == "equal entries":
        steps = np.sign(steps)
    return rng.standard_normal(dims) + 10 ** rng.uniform(-5, -1) * steps.cumsum(0)


class Reference:
    def __init__(self, rows):
        centred = rows - rows[0]
        self.mean = rows[0] + centred.mean(0)
        left, self.lengths, self.axes = np.linalg.svd(centred - centred.mean(0), False)
        self.scores = left * self.lengths
        self.values = self.lengths**2

    def gap(self, k, neighbours=(-1, 1)):
        pairs = [self.values[[k, k + j]] for j in neighbours if k + j >= 0]
        return min(1 - pair.min() / pair.max() for pair in pairs)

    def tolerances(self, count, bound):
        return np.array([2 * bound / self.gap(k) for k in range(count)])

    def align(self, scores):
        signs = np.sign((self.scores[:, : scores.shape[1]] * scores).sum(0))
        self.scores[:, : len(signs)] *= signs
        self.axes[: len(signs)] *= signs[:, None]

    def assert_places(self, points, scores, tolerances):
        """Each score is within its tolerance of the point's distance from the mean."""
        count, centred = len(tolerances), points - self.mean
        errors = abs(scores[:, :count] - centred @ self.axes[:count].T)
        assert (errors <= np.outer(np.linalg.norm(centred, axis=1), tolerances)).all()
        assert not scores[:, count:].any()


def as_states(rows):
    return [{"w": row} for row in rows]


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_scores_directions_and_other_checkpoints(seed, kind, precision):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    shape = [(20, 300), (60, 900), (60, 900), (90, 30)][seed]
    rows, others = (make_run(rng, kind, *shape).astype("f8" if seed % 2 else "f4") for _ in "ab")
    spectrum = "top" if seed == 2 else "full"
    result = gramscope.pca(
        as_states(rows), 6, precision=precision, spectrum=spectrum, verdict=False
    )
    exact = Reference(rows.astype("f8"))
    count = min(6, result.reliable_eigenvalues)
    assert count >= (exact.values[:6] >= 1e-7 * exact.values[0]).sum()
    exact.align(result.scores[:, :count])
    tolerances = exact.tolerances(count, BOUNDS[precision])

    errors = np.linalg.norm(result.scores[:, :count] - exact.scores[:, :count], axis=0)
    assert (errors <= tolerances * exact.lengths[:count]).all()
    for k in reversed(range(count)):
        direction = result.component(k, framework="numpy")["w"]
        assert np.linalg.norm(direction - exact.axes[k]) <= tolerances[k]
    exact.assert_places(others, result.transform(as_states(others)), tolerances)
    errors = np.linalg.norm(
        (result.transform(as_states(rows)) - exact.scores[:, :6])[:, :count], axis=0
    )
    assert (errors <= tolerances * exact.lengths[:count]).all()


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_all_that_a_comparison_returns(seed, kind, precision):
    rng, bound = np.random.default_rng([seed, KINDS.index(kind)]), BOUNDS[precision]
    runs = [
        make_run(rng, each, [12, 40][seed % 2], 900) for each in (kind, kind, rng.choice(KINDS))
    ]
    if seed > 1:
        runs[1] += runs[0][0] - runs[1][0]
    result = gramscope.compare(runs, 5, precision=precision, verdict=False)
    exact = [Reference(run) for run in runs]

    count = result.scores_in_first.any(0).sum()
    assert count >= (exact[0].values[:5] >= 1e-8 * exact[0].values[0]).sum()
    own = result.scores_in_first[: len(runs[0]), :count]
    exact[0].align(own)
    tolerances = exact[0].tolerances(count, bound)
    exact[0].assert_places(np.vstack(runs), result.scores_in_first, tolerances)
    errors = np.linalg.norm(own - exact[0].scores[:, :count], axis=0)
    assert (errors <= tolerances * exact[0].lengths[:count]).all()

    floor = 1e-8 * result.eigenvalues[0]
    for pair in result.pairs:
        a, b = runs[pair.first], runs[pair.second]
        squares = np.square(a - b).sum(1)
        np.testing.assert_allclose(np.square(pair.distances), squares, bound, bound * floor)
        moves = [(run - run[0])[1:] for run in (a, b)]
        cosines = (moves[0] * moves[1]).sum(1) / np.prod(np.linalg.norm(moves, axis=2), axis=0)
        np.testing.assert_allclose(pair.cosines[1:], cosines, rtol=0, atol=2 * bound)
        both, count = (exact[pair.first], exact[pair.second]), len(pair.angles)
        assert count >= min((each.values[:3] >= 1e-8 * each.values[0]).sum() for each in both)
        angles = subspace_angles(*(each.axes[:count].T for each in both))[::-1]
        allowed = sum(2 * bound / each.gap(count - 1, [1]) for each in both)
        np.testing.assert_allclose(np.cos(np.radians(pair.angles)), np.cos(angles), 0, allowed)


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("frozen", [0, 1])
def test_a_frozen_run_is_compared_and_named(rng, precision, frozen):
    runs = [make_run(rng, "walk", 30, 500) for _ in "ab"]
    runs[frozen][:] = runs[frozen][0]
    result = gramscope.compare(runs, precision=precision, per_layer=True)
    assert any(f"run {frozen + 1}, " in text and "not move" in text for text in result.warnings)
    pair = result.pairs[0]
    np.testing.assert_allclose(pair.distances, np.linalg.norm(runs[0] - runs[1], axis=1), 1e-5)
    assert (pair.cosine, pair.angles) == (0, [])


def test_a_comparison_sums_again_where_float32_loses_its_trace(rng):
    runs = 1e-3 * np.sign(rng.standard_normal((2, 100, 2000)))
    result = gramscope.compare(runs, verdict=False)
    assert result.details["product"].endswith("float64")
    np.testing.assert_allclose(result.eigenvalues, Reference(np.vstack(runs)).values[:-1], 1e-9)


@pytest.mark.parametrize("decay", [0, 1e-4, 3e-3])
def test_shared_weight_decay_is_no_agreement(rng, decay):
    def train(start, pull):
        pushes = 1e-4 * (rng.standard_normal((400, 1500)) + pull)
        pushes = lfilter([1], [1, -0.9], pushes, axis=0)
        pushes[0] += start
        return lfilter([1], [1, decay - 1], pushes, axis=0)[::10]

    start = 0.3 * rng.standard_normal(1500)
    pairs = gramscope.compare([train(start, 0) for _ in range(6)], verdict=False).pairs
    assert sum(abs(pair.cosine) > pair.independent_cosine for pair in pairs) <= 2
    assert sum(pair.angles[0] < pair.independent_angle for pair in pairs) <= 2
    for pair in pairs:
        np.testing.assert_allclose(pair.distances, pair.independent_distances, rtol=0.07)
    pull = 0.05 * rng.standard_normal(1500)
    alike = gramscope.compare([train(start, pull) for _ in "ab"], verdict=False).pairs[0]
    assert alike.cosine > alike.independent_cosine
    assert alike.distances[-1] < 0.9 * alike.independent_distances[-1]


def test_float64_weights_get_float64_directions(rng):
    rows = 100 + 1e-6 * rng.standard_normal((8, 200)).cumsum(0)
    result = gramscope.pca(as_states(rows), 7, verdict=False)
    weights = result.weights_at(*result.scores[-1], framework="numpy")["w"]
    np.testing.assert_allclose(weights, rows[-1], rtol=0, atol=1e-12)
