"""The keywords for deep kernels, finite sizes and standardizing."""

import numpy as np
import pytest

import gramscope


def test_a_linear_network_scales_the_gram_matrix(rng):
    x, y = rng.normal(size=(6, 4)), rng.normal(size=(3, 4))
    result = gramscope.kernel(x, "linear", against=y, depth=3, gain=2, ntk=True, precision="double")
    np.testing.assert_allclose(result.matrix, 4 * 4**3 * x @ y.T, atol=1e-9)
    with pytest.raises(ValueError, match="leave out ntk=True"):
        gramscope.cluster(x, 2, activation="step", ntk=True)


def test_finite_spectra_keep_the_total_variance(rng):
    walk = gramscope.simulate(60, 240, alpha=1)
    assert walk.finite_eigenvalues.sum() == pytest.approx(59, rel=5e-3)
    assert walk.finite_eigenvalues[0] > 2
    x = rng.normal(size=(50, 100)) * np.geomspace(1, 1000, 100)
    options = {"activation": "linear", "features": 200, "finite_spectrum": True}
    clusters = gramscope.cluster(x, 2, standardize=True, components=1, normalize=False, **options)
    assert clusters.finite_eigenvalues.sum() == pytest.approx(50 * 100, rel=1e-2)
    kernel = gramscope.kernel(x, normalize=True, **options)
    assert kernel.finite_eigenvalues.sum() == pytest.approx(50, rel=1e-2)
