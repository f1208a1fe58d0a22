// Which columns of a table are data, which holds its labels, and which its steps.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "io/text/headings.hpp"
#include "io/text/layout.hpp"

namespace gramscope::detail {

/// Chosen in two stages: from the options, the header and a sample of cells, and then from all the
/// numbers. Columns are counted as the file has them, from 0.
class ColumnChoice {
 public:
  /// Throws `invalid_input` for an option that names no column.
  ColumnChoice(const TextGrid& grid, const TextLayout& layout, const ReadOptions& options);

  /// The columns to read as numbers.
  const std::vector<Index>& numeric() const { return numeric_; }
  /// Whether one of them is read only in case that it gives the steps.
  bool is_skipped(Index col) const { return asked_[col] == Asked::skip; }
  std::optional<Index> label() const { return label_; }

  /// `values` has the columns of `numeric()`, here and below.
  void leave_out_counters(const Matrix& values);
  /// Leaves out the columns that have one whole number for each class. Returns whether any did.
  bool leave_out_labels(const Matrix& values, const std::vector<std::string>& labels);

  /// The columns of `values` that are data.
  const std::vector<Index>& data() const { return data_; }
  /// The column of `values` that counts rising steps, and its unit.
  std::optional<Index> steps() const { return steps_; }
  std::string step_unit() const;
  /// One for each reason to leave columns out.
  std::vector<std::string> notes() const;

 private:
  enum class Reason : std::uint8_t { empty, index, counter, words, labels };
  enum class Asked : std::uint8_t { nothing, skip, keep };

  void choose_by_cells(CellKind kind, Index col);
  void offer_as_steps(const Matrix& values, Index at);
  /// Of the data, but never all of it. The test takes a column of `values`.
  bool leave_out_if(const std::function<std::optional<Reason>(Index)>& test);

  std::vector<std::string> names_;
  std::vector<Heading> headings_;
  std::vector<Asked> asked_;
  std::vector<Index> numeric_;
  std::vector<Index> data_;
  std::optional<Index> label_;
  std::optional<Index> steps_;
  std::map<Reason, std::vector<Index>> left_out_;
};

}  // namespace gramscope::detail
