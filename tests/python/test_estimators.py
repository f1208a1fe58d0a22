import numpy as np
import pytest
from sklearn import datasets, decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks

import gramscope
from gramscope.estimators import PCA, RandomFeatures, SpectralClustering


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([PCA(), RandomFeatures(), SpectralClustering()])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(30, 200), (200, 30)])
def test_pca_is_scikit_learns(rng, shape):
    data, fresh = rng.standard_normal(shape) + 5, rng.standard_normal((4, shape[1]))
    ours, theirs = PCA(5).fit(data), decomposition.PCA(5, svd_solver="full").fit(data)
    for name in ["explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9)
    np.testing.assert_allclose(abs(ours.components_ @ theirs.components_.T), np.eye(5), atol=1e-7)
    round_trips = [model.inverse_transform(model.transform(fresh)) for model in (ours, theirs)]
    np.testing.assert_allclose(*round_trips, atol=1e-6)


def hard_table(rng, kind, rows, cols):
    data = rng.standard_normal((rows, cols))
    if kind == "one loud column":
        data[:, 3] *= 1e9
    elif kind == "graded":
        data *= rng.permutation(np.geomspace(1, 1e9, cols))
    elif kind == "collinear":
        data[:, 1] = data[:, 0] + 1e-9 * data[:, 1]
        data[1] = data[0] + 1e-9 * data[1]
    elif kind == "offset":
        data += 1e5
    return datasets.load_breast_cancer().data[:rows] if kind == "real" else data


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(300, 40), (25, 90)])
@pytest.mark.parametrize("kind", ["one loud column", "graded", "collinear", "offset", "real"])
def test_pca_has_every_component_of_a_float64_svd(rng, kind, shape, dtype):
    data = hard_table(rng, kind, *shape).astype(dtype)
    fit = PCA().fit(data)
    centred = data - data.mean(0, dtype=np.float64)
    _, values, axes = np.linalg.svd(centred, full_matrices=False)
    count = min(len(data) - 1, (values > 1e-12 * values[0]).sum())
    assert count >= min(data.shape) - 2
    # The reference itself is off by a few roundings of the largest value.
    allowed = (1e-5 if dtype == np.float32 else 1e-9) * values[:count] + 1e-14 * values[0]
    scores = fit.transform(data)
    assert fit.components_.dtype == scores.dtype == dtype
    assert (abs(fit.singular_values_[:count] - values[:count]) <= allowed).all()
    assert (abs(np.linalg.norm(scores[:, :count], axis=0) - values[:count]) <= allowed).all()
    np.testing.assert_allclose(abs((fit.components_[:count] * axes[:count]).sum(1)), 1, atol=1e-5)
    missed = abs(fit.inverse_transform(scores) - data)
    assert (missed <= (1e-5 if dtype == np.float32 else 1e-9) * centred.std(0)).all()


def test_pca_has_the_same_signs_by_either_route(rng):
    data = hard_table(rng, "graded", 100, 30)
    np.testing.assert_allclose(
        PCA(3).fit(data).components_, PCA().fit(data).components_[:3], atol=1e-9
    )


def test_pca_of_low_rank_data_warns_only_where_it_is_constant(rng, recwarn):
    data = rng.standard_normal((20, 2)) @ rng.standard_normal((2, 50))
    components = PCA().fit(data).components_
    assert not recwarn
    assert list(np.linalg.norm(components, axis=1)) == pytest.approx([1, 1] + [0] * 17)
    with pytest.warns(UserWarning, match="only the first 2 of 19"):
        gramscope.pca(data, precision="double", verdict=False)
    with pytest.warns(UserWarning, match="constant"):
        PCA().fit(np.ones((5, 8)))


def test_features_approach_the_kernel(rng):
    data = rng.standard_normal((10, 20)) / np.sqrt(20)
    features = RandomFeatures(40_000, activation="abs", random_state=1).fit_transform(data)
    np.testing.assert_allclose(features @ features.T, gramscope.kernel(data, "abs"), atol=0.05)
