#pragma once

#include <cstdint>
#include <optional>

#include "core/lookahead.hpp"
#include "pca/gram.hpp"

namespace gramscope::detail {

/// Sums X R / √D for centred rows X and a seeded Gaussian R, which is generated a block at a time.
class ProjectionReducer final : public PanelReducer {
 public:
  ProjectionReducer(Backend& device, StopToken& stop, Index rows, Index dims, ElementType products,
                    std::uint64_t seed);

  PanelCost cost() const override;
  void reserve(Index width) override;
  bool add(Region region, ConstMatrixView panel) override;
  std::vector<MatrixView> sums() override;
  std::vector<MatrixView> sums_of_format_1() override {
    return {projected_, without_norms(device_, steps_)};
  }

  struct Result {
    Array rows;      ///< n × D.
    Matrix moments;  ///< The `StepMoments` of the original rows.
  };
  Result finish();

 private:
  void multiply(Region region, double scale);

  Backend& device_;
  StopToken& stop_;
  Index rows_;
  Index dims_;
  Index block_;  ///< Directions in one product.
  ElementType products_;
  std::uint64_t seed_;
  std::optional<Lookahead> lookahead_;
  Array projected_, steps_, part_;
  Array moments_, centred_, directions_;
};

}  // namespace gramscope::detail
