// Rows with few columns that have the distances of LoRA's updates, so that the analysis of any run
// applies to them.
#pragma once

#include "core/job.hpp"
#include "pca/error_bound.hpp"
#include "pca/update_steps.hpp"

namespace gramscope::detail {

/// After the `StepMoments`, what else is summed for each step.
enum UpdateMoment : std::uint8_t {
  kGrossStep = kStepMoments,  ///< As `StepGram::gross`.
  kFormedSquares,             ///< The size at which updates were rounded, where they were formed.
  kUpdateMoments,
};

/// For n checkpoints, and each layer in turn.
struct StepSums {
  Matrix grams;    ///< n rows for each: the Gram matrix of the steps.
  Matrix moments;  ///< `kUpdateMoments` rows for each.
};

struct UpdateCoordinates {
  Array rows;      ///< On the device, with n columns for each layer.
  Matrix moments;  ///< For each layer in turn, the `StepMoments` that the coordinates cannot show.
  /// What they add to the error of the eigenvalues: of all rows, and of each run by itself.
  ErrorBound error = {};
  std::vector<ErrorBound> run_errors = {};
};

/// A step leads to each row from the one before, and to a run's first row from row 0.
Parents parents_of_steps(std::span<const Index> run_rows);

UpdateCoordinates coordinates_of(Job& job, const StepSums& sums, std::span<const Index> run_rows);

}  // namespace gramscope::detail
