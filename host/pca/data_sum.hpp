// The Gram matrix of data and the moments of its steps, as a sum that ranks share.
#pragma once

#include "pca/gram.hpp"
#include "share/shared_sum.hpp"

namespace gramscope::detail {

/// With few rows the work is bound by memory. Then each thread of a CPU takes panels of its own, so
/// narrow that they stay in its cache from the read to the product.
class DataSum {
 public:
  /// `width` is that of the panels for which there is room.
  DataSum(Job& job, Panels& panels, ElementType products, Index width, bool with_steps);

  /// A new sum over these columns.
  ColumnSum start(Region region);
  CentredGram finish(ElementType coarsest) {
    gather();
    return whole_.sum.finish(coarsest);
  }
  /// After `finish`, and as `StepMoments` describes them.
  Array take_steps() { return std::move(whole_.steps); }

 private:
  struct Lane {
    Backend& device;
    WhitenedSum sum;
    Array steps = {};
    Array scratch = {};

    std::vector<MatrixView> parts();
  };

  void prepare(const Tiling& widest);
  bool add_panel(Lane& lane, ConstMatrixView panel) const;
  void add_in_lanes(const Tiling& tiling, const Advance& advance);
  std::vector<MatrixView> gather();

  Job& job_;
  Panels& panels_;
  Index width_;
  Index lane_width_;
  bool with_steps_;
  Lane whole_;
  std::vector<std::unique_ptr<Backend>> lane_devices_;
  std::vector<Lane> lanes_;
};

}  // namespace gramscope::detail
