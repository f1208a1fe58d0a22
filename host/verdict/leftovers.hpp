// What a process leaves unexplained. Under the right one the surprises are independent, so their
// cosines have mean 0 and variance 1/d.
#pragma once

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

struct Leftovers {
  double effective_dims = 0;
  /// The largest mean over a band of lags, of those that are significant.
  double worst_cosine = 0;
};

/// From the inner products of the surprises.
Leftovers leftovers_of(const Matrix& products);

}  // namespace gramscope::detail
