// A few hundred entries of each tensor, and what they do along the run.
#pragma once

#include <span>

#include "io/checkpoints/tensor_table.hpp"

namespace gramscope::detail {

/// Fills `Candidate::sample` of those that every row has. Its rows are pairs of successive
/// checkpoints: 2k is before a step and 2k + 1 after it. A long run gives evenly spaced steps.
void take_samples(const Candidates& candidates, Index rows);

/// The same entries of every checkpoint, a row each, drawn evenly from the tensors that move.
/// Distances between its rows are in proportion to those between the checkpoints.
Matrix sample_run(const Candidates& candidates, Index rows);

inline bool is_sampled(const Candidate& candidate) { return candidate.sample.cols() > 0; }
inline std::span<const double> values_of(const Matrix& sample) {
  return {sample.data(), static_cast<std::size_t>(sample.rows() * sample.cols())};
}

/// Whether any sampled entry changes. NaN counts as equal to itself.
bool moves(const Candidate& candidate);
inline bool is_moving_array(const Candidate& one) { return one.is_float_array() && moves(one); }

/// The mean over entries of the variance along the run.
double variance_of(const Candidate& candidate);

/// An estimate of the squared length of one step, over all entries of the tensors.
double squared_step_of(const Candidates& candidates);

/// What the entries that change keep of their values, from one checkpoint to the next.
enum class Likeness : std::uint8_t {
  unclear,
  high,  ///< They are trained.
  none,  ///< They are drawn anew, or written once.
};
Likeness likeness_of(const Candidate& candidate);
inline bool is_redrawn(const Candidate& one) { return likeness_of(one) == Likeness::none; }
inline bool is_trained(const Candidate& one) { return likeness_of(one) == Likeness::high; }

/// Compares up to `most` entries, in evenly spaced pieces. NaN counts as equal to itself.
bool have_equal_values(const Tensor& one, const Tensor& other, Index most = INT64_MAX);

/// Whether the first and the last checkpoint agree in all of these, on a far larger sample.
bool are_frozen(const Candidates& candidates);

/// Infinite, NaN, or the largest finite numbers, which masks hold in their place.
bool is_extreme(double value);
bool holds_extreme_value(const Tensor& tensor);

}  // namespace gramscope::detail
