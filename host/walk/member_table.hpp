#pragma once

#include <span>

#include "gramscope/sweep.hpp"

namespace gramscope::detail {

/// The results of a sweep's members, with a row for each repeat. A member that is not done is all
/// zeros, so the tables of several ranks add up. The layout is part of the restart state's format.
class MemberTable {
 public:
  MemberTable(std::span<const Walk> walks, Index repeats, const PcaOptions& options);
  static Index row_size(std::span<const Walk> walks, const PcaOptions& options);

  void store(Index member, const Components& components);
  /// Without its walk and its prediction.
  Ensemble ensemble_of(Index setting) const;

  MatrixView view() { return view_of(values.data(), repeats_, row_size_); }
  std::vector<double> values;

 private:
  /// Where one setting's results start in a row.
  struct Columns {
    Index eigenvalues, cosine_contents, total_variance, reliable_count, end;
  };
  static std::vector<Columns> columns_of(std::span<const Walk> walks, const PcaOptions& options);
  Matrix block(Index first, Index end) const;

  std::vector<Columns> columns_;
  Index repeats_;
  Index row_size_;
};

}  // namespace gramscope::detail
