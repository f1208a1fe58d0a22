#include "io/checkpoints/sample.hpp"

#include <algorithm>
#include <cmath>

#include "backend/array.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kWindow = 64;  ///< Entries that one read takes.
constexpr Index kWindowsInTensor = 4;
constexpr Index kWindowsInRun = 32;
constexpr Index kMostSampledSteps = 12;
constexpr Index kMostSampledEntries = Index{1} << 23;
constexpr Index kPiece = Index{1} << 14;

bool is_same_value(double one, double other) {
  return one == other || (std::isnan(one) && std::isnan(other));
}

/// Fills `out` from evenly spaced windows, or from the start where seeking is slow.
void read_windows(const Tensor& tensor, bool spread, MatrixView out) {
  const Index windows = spread && out.cols < tensor.count() ? ceil_div(out.cols, kWindow) : 1;
  const Index width = ceil_div(out.cols, windows);
  for (Index window = 0; window < windows; ++window) {
    // The golden ratio keeps the windows from lining up with a matrix's rows.
    const double place = (static_cast<double>(window) + 0.618) / static_cast<double>(windows);
    const double room = windows == 1 ? 0 : static_cast<double>(tensor.count() - out.cols);
    const Index col = window * width;
    tensor.read(col + static_cast<Index>(place * room),
                cols_of(out, col, std::min(width, out.cols - col)));
  }
  tensor.bytes->release_buffers();
}

bool seeks_quickly(const Candidate& candidate) {
  return std::ranges::all_of(candidate.slots, [&](const Slot& slot) {
    return slot.bytes->seeks_quickly() || candidate.size < kPiece;
  });
}

}  // namespace

void take_samples(const Candidates& candidates, Index rows) {
  if (rows < 2 || candidates.empty()) return;
  const Index steps = std::min(rows - 1, kMostSampledSteps);
  const Index entries = std::clamp(kMostSampledEntries / (2 * steps * std::ssize(candidates)),
                                   kWindow, kWindowsInTensor * kWindow);
  for (Candidate* candidate : candidates) {
    if (!candidate->is_complete() || candidate->size == 0) continue;
    Matrix& sample = candidate->sample = Matrix(2 * steps, std::min(entries, candidate->size));
    const bool spread = seeks_quickly(*candidate);
    for (Index at = 0, previous = -1; at < sample.rows(); ++at) {
      const Index row = at / 2 * (rows - 2) / std::max<Index>(steps - 1, 1) + at % 2;
      if (std::exchange(previous, row) == row) {
        std::copy_n(&sample(at - 1, 0), sample.cols(), &sample(at, 0));
      } else {
        read_windows(candidate->tensor(row), spread, rows_of(sample.view(), at, 1));
      }
    }
  }
}

Matrix sample_run(const Candidates& candidates, Index rows) {
  const Candidates moving = those(candidates, moves);
  // Each gets the windows whose marks, evenly spaced over all moving columns, fall within it.
  const Index spacing = std::max(kWindow, size_of_all(moving) / kWindowsInRun);
  std::vector<Index> starts{0};
  for (Index end = 0; const Candidate* candidate : moving) {
    const Index marks_before = ceil_div(end, spacing);
    end += candidate->size;
    const Index windows = ceil_div(end, spacing) - marks_before;
    starts.push_back(starts.back() + std::min(candidate->size, windows * kWindow));
  }
  Matrix sample(rows, starts.back());
  for (std::size_t at = 0; at < moving.size(); ++at) {
    const Index width = starts[at + 1] - starts[at];
    const bool spread = width > 0 && seeks_quickly(*moving[at]);
    for (Index row = 0; row < rows && width > 0; ++row)
      read_windows(moving[at]->tensor(row), spread, sample.view().block(row, starts[at], 1, width));
  }
  return sample;
}

bool moves(const Candidate& candidate) {
  const std::span values = values_of(candidate.sample);
  const std::size_t width = candidate.sample.cols();
  return !std::ranges::equal(values.subspan(width), values.first(values.size() - width),
                             is_same_value);
}

double variance_of(const Candidate& candidate) {
  const Matrix& sample = candidate.sample;
  const auto rows = static_cast<double>(sample.rows());
  double total = 0;
  for (Index col = 0; col < sample.cols(); ++col) {
    double sum = 0, squares = 0;
    for (Index row = 0; row < sample.rows(); ++row) {
      const double shift = sample(row, col) - sample(0, col);
      sum += shift;
      squares += shift * shift;
    }
    total += (squares - sum * sum / rows) / rows / static_cast<double>(sample.cols());
  }
  return total;
}

double squared_step_of(const Candidates& candidates) {
  double total = 0;
  for (const Candidate* one : candidates) {
    const Matrix& sample = one->sample;
    const Index sampled = sample.rows() / 2 * sample.cols();
    for (Index row = 0; row < sample.rows(); row += 2) {
      for (Index col = 0; col < sample.cols(); ++col) {
        const double step = sample(row + 1, col) - sample(row, col);
        total += step * step * static_cast<double>(one->size) / static_cast<double>(sampled);
      }
    }
  }
  return total;
}

Likeness likeness_of(const Candidate& candidate) {
  // Trained tensors keep a cosine of 0.96 or more. A walk from zero has only √(t / t′) between
  // times t and t′, but then its squared norm grows by t′ / t.
  constexpr double kHighCosine = 0.8, kLowCosine = 0.6, kGrowth = 1.5;
  constexpr double kFewestChanges = 64;
  const Matrix& sample = candidate.sample;
  double product = 0, before = 0, after = 0, changes = 0;
  Index steps = 0;
  bool from_zero = true;
  for (Index row = 0; row < sample.rows(); row += 2) {
    double count = 0, sum_x = 0, sum_y = 0;
    for (Index col = 0; col < sample.cols(); ++col) {
      const double x = sample(row, col), y = sample(row + 1, col);
      if (x == y) continue;
      from_zero = from_zero && x == 0;
      count += 1;
      sum_x += x;
      sum_y += y;
      product += x * y;
      before += x * x;
      after += y * y;
    }
    if (count == 0) continue;
    product -= sum_x * sum_y / count;
    before -= sum_x * sum_x / count;
    after -= sum_y * sum_y / count;
    changes += count;
    ++steps;
  }
  if (steps < 2 || changes < kFewestChanges || sample.cols() < 16) return Likeness::unclear;
  if (from_zero) return Likeness::none;
  const double cosine = product / std::sqrt(before * after);
  if (cosine > kHighCosine || after > kGrowth * before) return Likeness::high;
  return cosine < kLowCosine ? Likeness::none : Likeness::unclear;
}

bool have_equal_values(const Tensor& one, const Tensor& other, Index most) {
  const Index total = one.count();
  const bool skips = most < total && one.bytes->seeks_quickly() && other.bytes->seeks_quickly();
  const Index stride = skips ? kPiece * (total / most) : kPiece;
  const Index end = skips ? total : std::min(total, most);
  Matrix values(2, std::min(kPiece, total));
  bool equal = true;
  for (Index first = 0; equal && first < end; first += stride) {
    const Index count = std::min(kPiece, total - first);
    one.read(first, values.view().block(0, 0, 1, count));
    other.read(first, values.view().block(1, 0, 1, count));
    equal = std::equal(&values(0, 0), &values(0, 0) + count, &values(1, 0), is_same_value);
  }
  one.bytes->release_buffers();
  other.bytes->release_buffers();
  return equal;
}

bool are_frozen(const Candidates& candidates) {
  constexpr Index kMostCompared = Index{1} << 24;
  const auto is_still = [](const Candidate* one) {
    return one->size <= 1 ? one->is_readable : is_sampled(*one) && !moves(*one);
  };
  const auto ends_as_it_began = [&](const Candidate* one) {
    return one->size <= 1 ||
           have_equal_values(one->tensor(0), one->tensor(std::ssize(one->slots) - 1),
                             std::max(kPiece, kMostCompared / std::ssize(candidates)));
  };
  return std::ranges::all_of(candidates, is_still) &&
         std::ranges::all_of(candidates, ends_as_it_began);
}

bool is_extreme(double value) { return !(std::abs(value) < 1e30); }

bool holds_extreme_value(const Tensor& tensor) {
  std::vector<double> values;
  bool found = false;
  for (Index first = 0; !found && first < tensor.count(); first += kPiece) {
    values.resize(std::min(kPiece, tensor.count() - first));
    tensor.read(first, view_of(values.data(), 1, std::ssize(values)));
    found = std::ranges::any_of(values, is_extreme);
  }
  tensor.bytes->release_buffers();
  return found;
}

}  // namespace gramscope::detail
