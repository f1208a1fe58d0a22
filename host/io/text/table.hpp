// CSV, TSV and whitespace-separated text.
#pragma once

#include "gramscope/files.hpp"
#include "io/tensor.hpp"

namespace gramscope::detail {

/// Reads the whole table into memory, as float64.
std::unique_ptr<Source> read_table(const Bytes& bytes, const ReadOptions& options);

/// Where the source is a table with a column that only encodes these labels, one for each row: the
/// table without that column. Otherwise null.
std::unique_ptr<Source> without_label_columns(const Source& source,
                                              const std::vector<std::string>& labels);

}  // namespace gramscope::detail
