"""Components from the data itself, where its Gram matrix would lose the small ones.

A Gram matrix squares the spread of the singular values, and so resolves half as many digits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

Floats = NDArray[np.float64]
_BLOCK_ENTRIES = 1 << 22


class Axes(NamedTuple):
    mean: Floats
    components: Floats
    singular_values: Floats


def row_blocks(rows: int, cols: int, least_height: int = 1) -> list[slice]:
    """Blocks of rows whose float64 copies are small."""
    height = max(least_height, _BLOCK_ENTRIES // cols)
    return [slice(first, first + height) for first in range(0, rows, height)]


def _svd_of(factor: Floats, norms: Floats) -> tuple[Floats, Floats]:
    """Divide and conquer is faster, but rounds everything to the scale of the longest column."""
    graded = norms.max() > 1e8 * norms.min()
    driver = "gesvd" if graded else "gesdd"
    _, values, axes = linalg.svd(factor, full_matrices=False, lapack_driver=driver)
    return values, axes


def svd_axes(data: NDArray[Any], count: int) -> Axes:
    """The leading components by a float64 SVD. One that is only rounding is a row of zeros."""
    rows, cols = data.shape
    blocks = row_blocks(rows, cols, least_height=4 * cols)
    # Measured from the first row, an offset does not cancel and a constant column is exactly 0.
    origin = data[0].astype(np.float64)
    shift = sum((data[block] - origin).sum(0) for block in blocks) / rows

    def centred(block: slice) -> Floats:
        return np.asarray(data[block] - origin - shift)

    norms = np.sqrt(sum(np.square(centred(block)).sum(0) for block in blocks))
    # With the longest columns first, Householder reflections keep the digits of the short ones.
    order = np.argsort(-norms, kind="stable")[: np.count_nonzero(norms)]
    values, axes = np.zeros(count), np.zeros((count, cols))
    if len(order):
        factor = np.empty((0, len(order)))
        for block in blocks:
            factor = np.vstack([factor, centred(block)[:, order]])
            if len(factor) > len(order):
                factor = np.asarray(np.linalg.qr(factor, mode="r"))
        found = min(count, len(order))
        values[:found], axes[:found, order] = (
            part[:found] for part in _svd_of(factor, norms[order])
        )

    # Each column is known to a few roundings of its own length, and so is a combination of them.
    rounding = 16 * np.sqrt(max(rows, cols)) * np.finfo(np.float64).eps
    axes[values <= rounding * np.linalg.norm(axes * norms, axis=1)] = 0

    # The signs of `pca`: the first score above a tenth of the largest is positive.
    scores = np.vstack([centred(block) @ axes.T for block in blocks])
    leading = (abs(scores) > abs(scores).max(0) / 10).argmax(0)
    axes[scores[leading, np.arange(count)] < 0] *= -1
    return Axes(origin + shift, axes, values)


def orthonormalised(axes: Floats) -> Floats:
    """Nearly orthonormal rows, each freed of its parts along the ones before it."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(axes @ axes.T)) @ axes)
