// Which of a checkpoint's tensors count, and under which names.
#pragma once

#include <map>
#include <set>

#include "gramscope/files.hpp"
#include "io/checkpoints/named_tensor.hpp"

namespace gramscope::detail {

using TensorsByName = std::map<std::string, Tensor>;

class TensorSelection {
 public:
  explicit TensorSelection(const RunOptions& options) : options_(options) {}

  /// Drops wrappers' prefixes from the names. Throws `invalid_input` for a wanted tensor that
  /// cannot be read.
  TensorsByName select(const std::string& checkpoint, Weights weights);
  /// What was skipped so far. Throws `invalid_input` for a pattern that has matched nothing.
  std::vector<std::string> finish() const;

 private:
  bool matches_any(const std::vector<std::string>& patterns, const std::string& name,
                   const std::string& stored_name);

  void choose_copy(const std::string& checkpoint, bool chosen, TensorsByName& tensors);

  const RunOptions& options_;
  std::set<std::string> used_patterns_;
  std::set<std::string> notes_;
  std::set<std::string> integers_, statistics_, unwanted_, empty_;
  std::string example_;
};

/// Whether both are the same elements of the same file.
bool is_same_view(const Tensor& one, const Tensor& other);

/// Whether tensors of one shape hold equal values.
bool have_equal_values(const Tensor& one, const Tensor& other);

}  // namespace gramscope::detail
