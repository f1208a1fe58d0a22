// A kernel matrix, exact or from random features, one tile at a time.
#pragma once

#include <optional>

#include "features/formula.hpp"
#include "features/rows.hpp"
#include "gramscope/kernel.hpp"

namespace gramscope::detail {

/// The type in which to multiply unit rows, of which there are so many in all. Float16 stands for
/// `SplitFloat16`. Random features take no 16-bit type, since a jump in σ would turn its rounding
/// into wrong features.
ElementType choose_kernel_products(const Backend& device, const MemoryBudget& budget, Log& log,
                                   Precision precision, Index features, Index rows, Index cols);

/// Throws `invalid_input` if the kernel of rows this long could overflow `type`.
void check_range(const PreparedActivation& activation, double longest, ElementType type);

/// Throws `invalid_input` unless `out` is a float32 or float64 matrix of this shape.
void check_kernel_output(const Backends& backends, MatrixView out, Index rows, Index cols);

/// Writes whole exact kernels to outputs on the device, without storing their cosines. Returns
/// false, having done nothing, where `KernelTiles` is the better way.
bool write_fused_kernels(Backend& device, const MemoryBudget& budget,
                         const ProgressCallback& progress, const UnitRows& left,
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

struct TilePlan {
  Index height = 0;  ///< Of one data set's kernel.
  Index width = 0;
  bool symmetric = false;
  Index edge = 0;
  Index group = 1;  ///< Data sets in one launch.

  /// Of one data set's tiles, over all ranks.
  Index count() const;
  Index most_rows() const { return group * std::min(edge, height); }
  Index most_cols() const { return std::min(edge, width); }
};

/// The largest useful tile that fits, for the kernel between `left_rows` and `right_rows` rows of
/// `cols` columns; without `right_rows` it is symmetric. All ranks of the team call it together.
TilePlan plan_tiles(const Backend& device, const MemoryBudget& budget, Index left_rows,
                    std::optional<Index> right_rows, Index cols, const KernelOptions& options,
                    const Team& team = {});

class KernelTiles {
 public:
  /// For a symmetric kernel, `right` is `left` itself. The ranks of a team take the tiles in turn.
  KernelTiles(Backend& device, ProgressMeter& progress, const UnitRows& left, const UnitRows& right,
              const KernelOptions& options, const TilePlan& plan, Team team = {});

  /// Calls `visit` with each tile's place in the output; for a symmetric kernel, only those on or
  /// below the diagonal. It may call `map`, as often as it likes. Reports progress.
  void for_each(const std::function<void(Region place)>& visit);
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
  ProgressMeter& progress_;
  const UnitRows& left_;
  const UnitRows& right_;
  KernelOptions options_;
  Team team_;
  TilePlan plan_;
  Array sums_;
  std::optional<FeatureMaker> maker_;
  Array left_features_;
  Array right_features_;
  Tile tile_{};
};

}  // namespace gramscope::detail
