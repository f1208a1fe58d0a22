#include "pca/data_sum.hpp"

#include <omp.h>

#include <atomic>

namespace gramscope::detail {
namespace {

constexpr Index kMostLaneRows = 128;
/// Fewer would make the system calls dear.
constexpr Index kNarrowestLane = 1024;
constexpr Index kLaneEntries = Index{1} << 17;

}  // namespace

std::vector<MatrixView> DataSum::Lane::parts() {
  std::vector<MatrixView> all = sum.parts();
  all.push_back(steps);
  return all;
}

DataSum::DataSum(Job& job, Panels& panels, ElementType products, Index width, bool with_steps)
    : job_(job),
      panels_(panels),
      width_(width),
      lane_width_(std::max(kNarrowestLane, kLaneEntries / panels.whole().rows / 512 * 512)),
      with_steps_(with_steps),
      whole_{job.device(), {job.device(), panels.whole().rows, products}} {
  const Index rows = panels.whole().rows;
  // Float64 products are the BLAS's, which need not be safe on several threads at once.
  if (rows > kMostLaneRows || products == ElementType::float64 ||
      width < 2 * lane_width_ * job.threads() || !panels.can_fetch()) {
    return;
  }
  lanes_.reserve(job.threads());
  while (std::ssize(lanes_) < job.threads() &&
         lane_devices_.emplace_back(job.device().make_lane())) {
    lanes_.push_back({*lane_devices_.back(), {*lane_devices_.back(), rows, products}});
  }
}

void DataSum::prepare(const Tiling& widest) {
  if (lanes_.empty()) {
    whole_.sum.reserve(widest.width());
    return panels_.reserve(widest);
  }
  for (Lane& lane : lanes_) {
    lane.sum.reserve(lane_width_);
    lane.steps = Array::zeros(lane.device, 2, widest.height());
    if (lane.scratch.data == nullptr)
      lane.scratch = Array::panel(lane.device, widest.height(), lane_width_, panels_.type());
  }
}

bool DataSum::add_panel(Lane& lane, ConstMatrixView panel) const {
  return lane.sum.add(panel, with_steps_ ? lane.steps : MatrixView());
}

void DataSum::add_in_lanes(const Tiling& tiling, const Advance& advance) {
  constexpr Index kPanelsBetweenReports = 128;
  const Index count = std::ssize(lanes_);
  const Region first = tiling[0];
  const Region last = tiling[tiling.count() - 1];
  const Tiling rounds =
      Tiling::by_columns({0, first.col, first.rows, last.col + last.cols - first.col},
                         count * kPanelsBetweenReports * lane_width_);
  for (Index round = 0; round < rounds.count(); ++round) {
    const Tiling small = Tiling::by_columns(rounds[round], lane_width_);
    std::vector<std::exception_ptr> failures(count);
    std::atomic<bool> finite = true;
#pragma omp parallel for
    for (Index number = 0; number < count; ++number) {
      omp_set_num_threads(1);
      Lane& lane = lanes_[number];
      try {
        for (Index at = small.count() * number / count;
             at < small.count() * (number + 1) / count && finite; ++at) {
          if (!add_panel(lane, panels_.fetch(small[at], cols_of(lane.scratch, 0, small[at].cols))))
            finite = false;
        }
      } catch (...) {
        failures[number] = std::current_exception();
      }
    }
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
    if (!finite) reject_non_finite(job_, panels_, Tiling::by_columns(panels_.whole(), width_));
    advance(rounds[round].cols);
  }
}

/// Moves what the lanes hold into the whole.
std::vector<MatrixView> DataSum::gather() {
  std::vector<MatrixView> parts = whole_.parts();
  for (Lane& lane : lanes_) {
    // A resumed sum is asked for its parts before it is prepared.
    if (lane.steps.data == nullptr) continue;
    const std::vector<MatrixView> own = lane.parts();
    for (std::size_t at = 0; at < parts.size(); ++at) {
      whole_.device.combine(1, own[at], 1, parts[at]);
      whole_.device.zero(own[at]);
    }
  }
  return parts;
}

ColumnSum DataSum::start(Region region) {
  whole_.steps = Array::zeros(whole_.device, 2, region.rows);
  ColumnSum sum{.region = region,
                .width = width_,
                .prepare = [this](const Tiling& widest) { prepare(widest); },
                .add = adding_finite(
                    job_, panels_,
                    [this](Region, ConstMatrixView panel) { return add_panel(whole_, panel); }),
                .parts = [this] { return gather(); }};
  if (!lanes_.empty())
    sum.add = [this](const Tiling& tiling, const Advance& advance) {
      add_in_lanes(tiling, advance);
    };
  return sum;
}

}  // namespace gramscope::detail
