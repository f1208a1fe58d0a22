// Many small symmetric eigenproblems at once. At such orders LAPACK spends its time on calls and
// short loops, so here each lane of a vector solves a matrix of its own.
#pragma once

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// For each of a stack of full symmetric matrices, writes a row of `values` with its leading
/// eigenvalues, descending, and as many rows of `vectors` with their unit eigenvectors. Vectors of
/// eigenvalues that agree to rounding need not be orthogonal. It runs on the calling thread.
void small_eigh(ConstMatrixView stack, MatrixView values, MatrixView vectors);

}  // namespace gramscope::detail
