#pragma once

#include <cstdint>
#include <optional>

#include "core/lookahead.hpp"
#include "distributed/reducer.hpp"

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

  struct Result {
    Array rows;                    ///< n × D.
    std::vector<double> rounding;  ///< The variance of each original row's stored rounding.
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
