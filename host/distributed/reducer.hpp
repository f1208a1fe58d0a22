#pragma once

#include "distributed/plan.hpp"

namespace gramscope::detail {

/// A sum over the columns of a matrix. It knows nothing of ranks, signals or files, and allocates
/// nothing before `reserve`.
class PanelReducer {
 public:
  virtual ~PanelReducer() = default;

  virtual PanelCost cost() const = 0;
  /// Takes all the memory for panels this wide, and keeps what has been summed. After `too_large`
  /// it may be called again with less.
  virtual void reserve(Index width) = 0;
  /// Returns false on meeting a value that is not finite.
  [[nodiscard]] virtual bool add(Region region, ConstMatrixView panel) = 0;
  /// The float64 matrices, in any space, that add up over columns. They start as zeros, and writing
  /// to them changes the sum. Their order and shapes are part of the restart state's format.
  virtual std::vector<MatrixView> sums() = 0;
  /// The same, for reading a state of format 1 into.
  virtual std::vector<MatrixView> sums_of_format_1() { return sums(); }
  /// An empty reducer of the same kind. Only one whose cost is `thread_safe` is asked.
  virtual std::unique_ptr<PanelReducer> clone(Backend& /*backend*/) const { return nullptr; }
};

}  // namespace gramscope::detail
