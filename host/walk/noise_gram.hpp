// An isotropic walk is L (S Ξ + drift) for a filter L and step sizes S, and its noise Ξ is white
// already. So only Ξ Ξᵀ is summed over panels, or drawn whole, and the rest acts on the n × n
// result.
#pragma once

#include "pca/gram.hpp"
#include "share/shared_sum.hpp"
#include "walk/process.hpp"

namespace gramscope::detail {

/// Of n × d noise with unit variance.
struct NoiseGram {
  Array lower;     ///< Ξ Ξᵀ, of which only the lower triangle counts. It may lie on the host.
  Matrix moments;  ///< Of Ξ's rows, as `add_row_moments` writes them.
  ElementType products = ElementType::float64;
  double trace_error = 0;  ///< Of the products, against the noise's squares.
};

/// The type in which to multiply this walk's noise, given the plain type of the mode.
ElementType noise_products(const Job& job, const Walk& walk, ElementType plain);

/// The memory for each column of a panel of noise.
double noise_column_bytes(const Job& job, const Walk& walk, ElementType products);

/// `memo` is as in `ColumnSum`.
NoiseGram sum_noise(Job& job, SharedSum& shared, const Walk& walk, ElementType products,
                    const std::function<std::string()>& memo);

/// How many repeats `multiply_repeats` should take at once; 1 where they are too large for it.
Index repeats_in_batch(Job& job, const Walk& walk, ElementType products);
/// For `count` repeats from the walk's own on, in one batched product. They come on the
/// host, where matrices so small are filtered sooner than a GPU is told to.
std::vector<NoiseGram> multiply_repeats(Job& job, const Walk& walk, Index count,
                                        ElementType products);

/// The same in distribution, for Gaussian noise and dims ≥ steps. `purpose` and `repeat` pick the
/// draw.
NoiseGram draw_wishart(Job& job, const Walk& walk, Purpose purpose, Index repeat);

struct WalkGram {
  CentredGram centred;
  std::vector<double> squared_norms;  ///< Of the rows before centring.
};

/// Takes another n × n matrix while it runs.
WalkGram filter_noise(Job& job, const Walk& walk, NoiseGram noise);

}  // namespace gramscope::detail
