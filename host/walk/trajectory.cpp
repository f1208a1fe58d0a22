#include "walk/trajectory.hpp"

#include <cmath>

#include "core/covariance_root.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "distributed/panel_worker.hpp"

namespace gramscope {
namespace detail {
namespace {

/// White noise is mixed this many steps at a time.
constexpr Index kMixedRows = 256;

/// The rows of the state of some dimensions.
enum StateRow : std::uint8_t { kPosition, kVelocity, kAlpha, kDeviation, kStateRows };

}  // namespace

DataShape trajectory_shape(const Walk& walk, ElementType type) {
  if (walk.method == Method::wishart)
    reject("the wishart method draws only a Gram matrix, so it has no trajectory");
  const bool mixes = has_full_covariance(walk);
  const Index state_bytes = ceil_div(Index{8} * kStateRows, walk.steps);
  return {.rows = walk.steps,
          .cols = walk.dims,
          .type = type,
          .generator_entry_bytes = size_of(type) + state_bytes + (mixes ? 8 : 0),
          .generator_bytes = mixes ? bytes_of(walk.dims + kMixedRows, walk.dims) : 0};
}

WalkPanels::WalkPanels(Job& job, const Walk& walk, ElementType type)
    : job_(job), walk_(walk), shape_(trajectory_shape(walk, type)), modes_(walk) {
  job.budget.require(shape_.generator_bytes, "a full covariance", "use variances");
  if (!has_full_covariance(walk)) variances_ = relative_variances(walk);
}

/// Its rows are scaled to a mean squared norm of 1.
void WalkPanels::prepare_mixing() {
  if (!has_full_covariance(walk_) || mixing_.data != nullptr) return;
  Backend& device = job_.device();
  Array mixing;
  if (walk_.noise.random_covariance) {
    mixing = Array(device, walk_.dims, walk_.dims);
    device.noise({walk_.seed, Purpose::covariance}, mixing);
  } else {
    mixing = covariance_root(device, walk_.noise.covariance, "the noise's covariance", job_.budget,
                             job_.stop);
  }
  const Matrix moments = row_moments(device, mixing);
  double trace = 0;
  for (Index dim = 0; dim < walk_.dims; ++dim) trace += moments(1, dim);
  device.axpby(std::sqrt(static_cast<double>(walk_.dims) / trace), mixing, 0, mixing);
  mixing_ = std::move(mixing);
}

void WalkPanels::reset(Index first_dim, MatrixView state) {
  if (is_isotropic(walk_) && modes_.start(recurrence_of(walk_)) == 0) {
    return job_.device().zero(state);
  }
  const double scale = forcing_of(walk_).scale;
  Matrix values(kStateRows, state.cols);
  for (Index col = 0; col < state.cols; ++col) {
    values(kAlpha, col) = alpha_of(walk_, first_dim + col);
    values(kPosition, col) = scale * modes_.start({values(kAlpha, col), walk_.momentum});
    values(kDeviation, col) = variances_.empty() ? 1 : std::sqrt(variances_[first_dim + col]);
  }
  job_.device().copy(values.view(), state);
}

void WalkPanels::advance(Region region, MatrixView state, MatrixView out) {
  Backend& device = job_.device();
  if (region.row == 0) reset(region.col, state);
  WalkForcing forcing{noise_of(walk_).at(region.row, region.col), recurrence_of(walk_),
                      forcing_of(walk_)};
  if (!is_isotropic(walk_)) {
    forcing.alphas = state.row<double>(kAlpha);
    forcing.deviations = state.row<double>(kDeviation);
  }
  if (mixing_.data == nullptr) return device.walk(forcing, rows_of(state, kPosition, 2), out);

  const Index height = std::min(kMixedRows, region.rows);
  const Array white(device, height, walk_.dims);
  const Array mixed(device, height, region.cols);
  for (Index row = 0; row < region.rows; row += height) {
    const Index count = std::min(height, region.rows - row);
    forcing.noise = noise_of(walk_).at(region.row + row, 0);
    device.noise(forcing.noise, rows_of(white, 0, count));
    device.product(rows_of(white, 0, count), rows_of(mixing_, region.col, region.cols), {},
                   rows_of(mixed, 0, count));
    forcing.given = mixed;
    device.walk(forcing, rows_of(state, kPosition, 2), rows_of(out, row, count));
  }
}

void WalkPanels::reserve(const Tiling& tiling) {
  buffer_ = {};
  state_ = {};
  prepare_mixing();
  state_ = Array(job_.device(), kStateRows, tiling.width());
  state_row_ = 0;
  buffer_ = Array::panel(job_.device(), tiling.height(), tiling.width(), shape_.type);
}

ConstMatrixView WalkPanels::load(Region region, Region /*next*/) {
  const auto make = [&](Index rows) {
    const MatrixView panel = buffer_.block(0, 0, rows, region.cols);
    advance({state_row_, region.col, rows, region.cols}, cols_of(state_, 0, region.cols), panel);
    state_row_ += rows;
    return panel;
  };
  // A position follows from all the steps before it, so those are walked and thrown away.
  if (region.row < state_row_) state_row_ = 0;
  while (state_row_ < region.row) {
    make(std::min(buffer_.rows, region.row - state_row_));
    job_.stop.check();
  }
  return make(region.rows);
}

void WalkPanels::for_each_on_host(const Visit& visit) {
  const PanelCost copy{.line_bytes = bytes_of(std::min(walk_.steps, walk_.dims) + kStateRows, 1)};
  const PanelPlan plan = plan_panels(shape_, copy, job_.hardware(),
                                     walk_.steps > walk_.dims ? Cut::rows : Cut::columns);
  prepare_mixing();
  const Array buffer(job_.host(), plan.tiling().height(), plan.tiling().width(), shape_.type);
  job_.progress.begin("trajectory");
  PanelVisitor visitor([&](Region region, ConstMatrixView panel) {
    const MatrixView on_host = buffer.block(0, 0, region.rows, region.cols);
    job_.device().copy(panel, on_host);
    visit(region, on_host);
  });
  Driver driver = Driver::alone(job_);
  reduce_panels(job_, driver, *this, visitor, plan);
}

void WalkPanels::fill(MatrixView out) {
  const Index lines = kStateRows + (has_full_covariance(walk_) ? kMixedRows : 0);
  const Tiling tiling = plan_panels({walk_.steps, walk_.dims},
                                    {shape_.generator_bytes, bytes_of(lines, 1)}, job_.hardware())
                            .tiling();
  prepare_mixing();
  const Array state(job_.device(), kStateRows, tiling.width());
  for (Index index = 0; index < tiling.count(); ++index) {
    const Region region = tiling[index];
    advance(region, cols_of(state, 0, region.cols), cols_of(out, region.col, region.cols));
  }
}

}  // namespace detail

void generate_trajectory(Context& context, const Walk& walk, MatrixView out) {
  using namespace detail;
  check_walk(walk);
  Job job(context);
  job.backends.check_view(out, "the trajectory");
  if (out.rows != walk.steps || out.cols != walk.dims || !is_wide(out.type)) {
    reject("the trajectory needs a float32 or float64 matrix of {} × {}", walk.steps, walk.dims);
  }
  WalkPanels panels(job, walk, out.type);
  if (out.space == job.device().space()) return panels.fill(out);
  panels.for_each_on_host([&](Region region, ConstMatrixView panel) {
    job.host().copy(panel, out.block(region.row, region.col, region.rows, region.cols));
  });
}

}  // namespace gramscope
