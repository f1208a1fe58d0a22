#include "verdict/increments.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// The median squared step, for each training step, among those near a row but not touching it.
double typical_motion(const Trajectory& trajectory, Index row) {
  constexpr Index kReach = 5;
  std::vector<double> nearby;
  for (Index t = std::max<Index>(1, row - kReach);
       t < std::min(trajectory.rows(), row + kReach + 2); ++t) {
    if (t != row && t != row + 1 && trajectory.motion[t] > 0) {
      nearby.push_back(trajectory.motion[t] / (trajectory.steps[t] - trajectory.steps[t - 1]));
    }
  }
  std::ranges::sort(nearby);
  return nearby.empty() ? INFINITY : nearby[nearby.size() / 2];
}

/// Far from both neighbours, which are close to each other.
bool jumps_and_returns(const Trajectory& trajectory, Index row) {
  if (row == 0 || row + 1 == trajectory.rows()) return false;
  const double leap = std::min(trajectory.motion[row], trajectory.motion[row + 1]);
  const double half_gap = (trajectory.steps[row + 1] - trajectory.steps[row - 1]) / 2;
  return trajectory.squared_distance(row - 1, row + 1) < leap / 2 &&
         leap > 4 * half_gap * typical_motion(trajectory, row);
}

/// The smaller squared step to or from a row, of those that are not zero. One of them may be a
/// jump.
double smaller_step_at(const Trajectory& trajectory, Index row) {
  const double before = trajectory.motion[row];
  const double after = row + 1 < trajectory.rows() ? trajectory.motion[row + 1] : 0;
  return before > 0 && after > 0 ? std::min(before, after) : std::max(before, after);
}

/// An earlier row that this one equals, or −1.
Index original_of(const Trajectory& trajectory, Index row) {
  if (row > 0 && trajectory.motion[row] == 0) return row - 1;
  for (Index earlier = 0; earlier + 1 < row; ++earlier) {
    if (std::abs(trajectory.squared_distance(earlier, row)) <
        1e-4 * std::min(smaller_step_at(trajectory, row), smaller_step_at(trajectory, earlier)))
      return earlier;
  }
  return -1;
}

}  // namespace

Increments::Increments(const Trajectory& trajectory, std::vector<Index> chosen)
    : rows(std::move(chosen)), gram(std::ssize(rows) - 1, std::ssize(rows) - 1) {
  const Matrix& g = trajectory.gram;
  for (Index i = 0; i < count(); ++i) {
    gaps.push_back(trajectory.steps[rows[i + 1]] - trajectory.steps[rows[i]]);
    for (Index j = 0; j < count(); ++j) {
      gram(i, j) = (g(rows[i + 1], rows[j + 1]) - g(rows[i + 1], rows[j])) -
                   (g(rows[i], rows[j + 1]) - g(rows[i], rows[j]));
    }
  }
  for (const Index row : rows) rounding.push_back(trajectory.rounding[row]);
}

ValidRows find_valid_rows(const Trajectory& trajectory,
                          const std::function<std::string(Index)>& name) {
  constexpr std::size_t kMostNamed = 8;
  ValidRows valid;
  for (Index row = 0; row < trajectory.rows(); ++row) {
    const Index original = original_of(trajectory, row);
    if (original >= 0) {
      valid.warnings.push_back(
          fmt::format("{} repeats {}; the verdict leaves it out", name(row), name(original)));
    } else if (jumps_and_returns(trajectory, row)) {
      valid.warnings.push_back(
          fmt::format("{} jumps away and back, so it may be out of order or from another run; the "
                      "verdict leaves it out, but "
                      "the components do not",
                      name(row)));
    } else if (row > 0 &&
               !(std::abs(trajectory.squared_distance(row - 1, row) / trajectory.motion[row] - 1) <
                 0.02)) {
      ++valid.unresolved;
    } else {
      valid.rows.push_back(row);
    }
  }
  if (const std::size_t count = valid.warnings.size(); count > kMostNamed) {
    valid.warnings.resize(kMostNamed);
    valid.warnings.push_back(fmt::format("{} more rows repeat or jump", count - kMostNamed));
  }
  if (valid.unresolved > 0) {
    valid.warnings.push_back(
        fmt::format("the verdict leaves out {} too small for the precision of the products",
                    counted(valid.unresolved, "step")));
  }
  return valid;
}

}  // namespace gramscope::detail
