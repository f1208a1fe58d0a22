// The Gram matrix of the steps between LoRA's updates, from their factors.
//
// An update is W = Σₖ lₖ rₖᵀ, and ⟨l rᵀ, l′ r′ᵀ⟩ = ⟨l, l′⟩ ⟨r, r′⟩. Taken of the updates
// themselves, that would lose a small step in the rounding of ‖W‖². So the factors are differenced
// first: the step from W′ to W is Σₖ Δlₖ rₖᵀ + l′ₖ Δrₖᵀ, and the products are those of the
// differences.
#pragma once

#include <span>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// For each row of a matrix of differences, the earlier row that was subtracted from it, or
/// `kNoParent` where the row is as it was.
using Parents = std::vector<Index>;
inline constexpr Index kNoParent = -1;

/// Undoes the differences of one value for each row.
void add_parents(const Parents& parents, std::span<double> values);

/// The rows of one module's factors: one for each checkpoint and rank.
struct FactorRows {
  Parents parents;
  std::vector<Index> checkpoints;
  std::vector<double> scales;  ///< s, which a row and its parent share.
};

struct StepGram {
  Matrix gram;
  /// For each step, the sum of the squares of the terms that it is made of. It exceeds the step's
  /// own square where the factors move against each other, and it sets the size of the rounding.
  std::vector<double> gross;
};

/// `left` and `right` are the full Gram matrices of the differenced factors.
StepGram steps_from_factors(const FactorRows& rows, Index checkpoints, Matrix left, Matrix right);

/// Of the rows before they were differenced.
std::vector<double> squared_norms_of(const StepGram& steps, const Parents& parents);

/// Subtracts its `wanted` parent from each row that has none in `parents`.
void complete_differences(StepGram& steps, const Parents& parents, const Parents& wanted);

}  // namespace gramscope::detail
