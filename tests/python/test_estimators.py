import numpy as np
import pytest
from sklearn import decomposition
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
