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
ElementType choose_kernel_products(Job& job, Precision precision, Index features, Index rows,
                                   Index cols);

/// Throws `invalid_input` if the kernel of rows this long could overflow `type`.
void check_range(const PreparedActivation& activation, double longest, ElementType type);

/// Throws `invalid_input` unless `out` is a float32 or float64 matrix of this shape.
void check_kernel_output(Job& job, MatrixView out, Index rows, Index cols);

/// Writes whole exact kernels to outputs on the device, without storing their cosines. Returns
/// false, having done nothing, where `KernelTiles` is the better way.
bool fill_from_the_cache(Job& job, const UnitRows& left, const UnitRows& right,
                         std::span<const PreparedActivation> activations,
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
  /// For a symmetric kernel, `right` is `left` itself. The tile is as large as is useful and fits.
  /// The ranks of a team take the tiles in turn.
  KernelTiles(Job& job, const UnitRows& left, const UnitRows& right, const KernelOptions& options,
              Team team = {});

  /// Calls `visit` with each tile's place in the output; for a symmetric kernel, only those on or
  /// below the diagonal. It may call `map`, as often as it likes. Reports progress.
  void for_each(const std::function<void(Region place)>& visit);
  /// The current tile's entries, and their transpose where `mirror` is not null.
  void map(const PreparedActivation& activation, MatrixView out, MatrixView mirror = {});
  /// Where the current tile's transpose belongs, unless it has no such twin.
  std::optional<Region> mirror_place() const;

  /// Of one data set's tiles, over all ranks.
  Index count() const;
  Index most_rows() const { return sums_.rows; }
  Index most_cols() const { return sums_.cols; }

 private:
  struct Tile {
    Index left_row, right_row, rows, cols, batch;
    bool diagonal;
  };

  void map_features(const PreparedActivation& activation, MatrixView out);
  MatrixView sums() const { return sums_.block(0, 0, tile_.batch * tile_.rows, tile_.cols); }

  Job& job_;
  const UnitRows& left_;
  const UnitRows& right_;
  KernelOptions options_;
  Team team_;
  Index height_;  ///< Of one data set's kernel.
  Index width_;
  Index edge_ = 0;
  Index group_ = 1;  ///< Data sets in one launch.
  Array sums_;
  std::optional<FeatureMaker> maker_;
  Array left_features_;
  Array right_features_;
  Tile tile_{};
};

}  // namespace gramscope::detail
