// A kernel matrix, exact or from random features, one tile at a time.
#pragma once

#include <optional>

#include "features/formula.hpp"
#include "features/rows.hpp"
#include "features/tile_plan.hpp"

namespace gramscope::detail {

/// Throws `invalid_input` if the kernel of rows this long could overflow `type`.
void check_range(const PreparedActivation& activation, double longest, ElementType type);

/// Throws `invalid_input` unless `out` is a float32 or float64 matrix of this shape.
void check_kernel_output(const Backends& backends, MatrixView out, Index rows, Index cols);

/// Writes whole exact kernels to outputs on the device, without storing their cosines. Returns
/// false, having done nothing, where `KernelTiles` is the better way.
bool write_fused_kernels(Backend& device, const ProgressCallback& progress, const UnitRows& left,
                         const UnitRows& right, std::span<const PreparedActivation> activations,
                         std::span<const KernelOutput> outputs);

/// Makes σ(X Wᵀ) for a range of features at a time, so that W is never held whole.
class FeatureMaker {
 public:
  FeatureMaker(Backend& device, const UnitRows& like, std::uint64_t seed, Index rows,
               Index features);
  /// Draws the weights from `first` on, a multiple of 4.
  void draw(Index first, Index count);
  /// The drawn features of the rows from `first_row` on.
  void make(const UnitRows& rows, Index first_row, const Activation& sigma, MatrixView out);

 private:
  Backend& device_;
  std::uint64_t seed_;
  Array weights_;
  Array projections_;
};

class KernelTiles {
 public:
  /// For a symmetric kernel, `right` is `left` itself.
  KernelTiles(Backend& device, StopToken& stop, const UnitRows& left, const UnitRows& right,
              const KernelOptions& options, const TilePlan& plan);

  /// Makes one of the plan's tiles the current one, and returns its place in the output.
  Region select(Index number);
  /// The current tile's entries, and their transpose where `mirror` is not null.
  void map(const PreparedActivation& activation, MatrixView out, MatrixView mirror = {});
  /// Where the current tile's transpose belongs, unless it has no such twin.
  std::optional<Region> mirror_place() const;

 private:
  struct Tile {
    Index left_row, right_row, rows, cols, batch;
    bool diagonal;
  };

  void map_features(const PreparedActivation& activation, MatrixView out);
  MatrixView sums() const { return sums_.block(0, 0, tile_.batch * tile_.rows, tile_.cols); }

  Backend& device_;
  StopToken& stop_;
  const UnitRows& left_;
  const UnitRows& right_;
  KernelOptions options_;
  TilePlan plan_;
  Array sums_;
  std::optional<FeatureMaker> maker_;
  Array left_features_;
  Array right_features_;
  Tile tile_{};
};

}  // namespace gramscope::detail
