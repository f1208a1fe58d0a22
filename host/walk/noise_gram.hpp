// An isotropic walk is L (S Ξ + drift) for a filter L and step sizes S, and its noise Ξ is white
// already. So only Ξ Ξᵀ is summed over panels, or drawn whole, and the rest acts on the n × n
// result.
#pragma once

#include "pca/gram.hpp"
#include "walk/process.hpp"

namespace gramscope::detail {

/// Of n × d noise with unit variance, or of a stack of consecutive repeats.
struct NoiseGram {
  Array lower;     ///< Ξ Ξᵀ, of which only the lower triangle counts.
  Matrix moments;  ///< Of Ξ's rows, as `add_row_moments` writes them.
  ElementType products = ElementType::float64;
  double trace_error = 0;  ///< Of the products, against the noise's squares.
  double error = 0;        ///< A bound on the relative error that they leave in any eigenvalue.
};

/// A bound on the relative error that products in this type leave in any eigenvalue.
double noise_error(const Walk& walk, ElementType products);

/// Draws its own panels, so its source is `EmptyPanels`.
class NoiseReducer final : public PanelReducer {
 public:
  /// `coarsest` is the coarsest type that any part of the sum may be multiplied in.
  NoiseReducer(const Backends& backends, const Walk& walk, ElementType products,
               ElementType coarsest)
      : backends_(backends), walk_(walk), products_(products), coarsest_(coarsest) {}

  static PanelCost cost(const Hardware& hardware, Index steps, ElementType products);
  void reserve(Index width) override;
  bool add(Region region, ConstMatrixView panel) override;
  std::vector<MatrixView> sums() override;
  NoiseGram finish();

 private:
  Backends backends_;
  const Walk& walk_;
  ElementType products_;
  ElementType coarsest_;
  Array gram_, moments_, panel_;
  double trace_error_ = 0;
};

/// For `count` repeats from the walk's own on, in one batched product.
NoiseGram multiply_repeats(Backend& device, const Walk& walk, Index count, ElementType products);

/// The same in distribution, for Gaussian noise and dims ≥ steps. `purpose` and `repeat` pick the
/// first draw.
NoiseGram draw_wishart(const Backends& backends, const Walk& walk, Purpose purpose, Index repeat,
                       Index count = 1);

struct WalkGram {
  CentredGram centred;
  std::vector<double> squared_norms;  ///< Of the rows before centring.
};

/// `device` holds the noise, and takes another n × n matrix meanwhile.
WalkGram filter_noise(Backend& device, const Walk& walk, NoiseGram noise);

/// The same for a stack, without the norms.
CentredGram filter_repeats(Backend& device, const Walk& walk, NoiseGram noise);

}  // namespace gramscope::detail
