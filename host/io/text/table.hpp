// CSV, TSV and whitespace-separated text.
#pragma once

#include "gramscope/files.hpp"
#include "io/tensor.hpp"

namespace gramscope::detail {

/// Reads the whole table into memory, as float64.
std::unique_ptr<Source> read_table(const Bytes& bytes, const ReadOptions& options);

}  // namespace gramscope::detail
