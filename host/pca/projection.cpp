#include "pca/projection.hpp"

#include <cmath>

#include "core/products.hpp"
#include "core/text.hpp"

namespace gramscope::detail {

ProjectionReducer::ProjectionReducer(Backend& device, StopToken& stop, Index rows, Index dims,
                                     ElementType products, std::uint64_t seed)
    : device_(device),
      stop_(stop),
      rows_(rows),
      dims_(dims),
      block_(std::min<Index>(dims, 480)),
      products_(products),
      seed_(seed) {
  if (dims < 1 || dims > kMaxNoiseRows) reject("cannot project onto {} directions", dims);
}

PanelCost ProjectionReducer::cost() const {
  return {bytes_of(rows_, dims_ + block_),
          bytes_of(kColumnMoments, 1) + static_cast<double>((rows_ + block_) * size_of(products_))};
}

void ProjectionReducer::reserve(Index width) {
  if (!lookahead_) {
    projected_ = Array::zeros(device_, rows_, dims_);
    steps_ = Array::zeros(device_, kStepMoments, rows_);
    part_ = Array(device_, rows_, block_);
    lookahead_.emplace(device_);
  }
  for (Array* buffer : {&moments_, &centred_, &directions_}) *buffer = {};
  moments_ = Array(device_, kColumnMoments, width);
  centred_ = Array::panel(device_, rows_, width, products_);
  directions_ = Array::panel(device_, block_, width, products_);
}

void ProjectionReducer::multiply(Region region, double scale) {
  for (Index first = 0; first < dims_; first += block_) {
    const Index count = std::min(block_, dims_ - first);
    const MatrixView directions = directions_.block(0, 0, count, region.cols);
    device_.noise({seed_, Purpose::projection, first, region.col}, directions);
    device_.product(cols_of(centred_, 0, region.cols), directions, {}, cols_of(part_, 0, count));
    device_.axpby(1 / (scale * std::sqrt(static_cast<double>(dims_))), cols_of(part_, 0, count), 1,
                  cols_of(projected_, first, count));
    stop_.check();
  }
}

bool ProjectionReducer::add(Region region, ConstMatrixView panel) {
  const MatrixView moments = cols_of(moments_, 0, region.cols);
  device_.column_moments(panel, moments);
  const double variance = lookahead_->sums_of(rows_of(moments, kVariance, 1))[0];
  if (!std::isfinite(variance) || variance < 1e-290) return std::isfinite(variance);
  const double scale = unit_scale(variance);
  device_.whiten(panel, moments.row<double>(kMean), {.scale = scale},
                 cols_of(centred_, 0, region.cols), {moments.row<double>(kRounding), steps_});
  lookahead_->defer([this, region, scale] { multiply(region, scale); });
  return true;
}

std::vector<MatrixView> ProjectionReducer::sums() {
  lookahead_->flush();
  return {projected_, steps_};
}

ProjectionReducer::Result ProjectionReducer::finish() {
  lookahead_->flush();
  return {std::move(projected_), download(device_, steps_)};
}

}  // namespace gramscope::detail
