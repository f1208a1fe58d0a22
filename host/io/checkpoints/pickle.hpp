// Python's pickle format, protocols 2 to 5, as inert data. Nothing is imported, called or built: a
// call is only recorded, with the name of what it would have called.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes.hpp"

namespace gramscope::detail {

struct PickleNode {
  enum Kind : std::uint8_t {
    kOther,
    kInteger,
    kFloat,
    kText,
    kSequence,
    kDict,
    kGlobal,
    kCall,
    kPersistent
  };

  Kind kind = kOther;
  Index integer = 0;      ///< For a float, its bits.
  std::string text = {};  ///< For a global, "module.name".
  /// A sequence's elements; a call's function and arguments; a persistent object's id.
  std::vector<PickleNode*> parts = {};
  /// Keys and values in turn, of a dict or of a call's result.
  std::vector<PickleNode*> items = {};
  PickleNode* state = nullptr;
};

/// What a dict holds under a text key, or null.
const PickleNode* value_under(const PickleNode& dict, std::string_view key);

/// Throws `UnreadFile`, for a limit such as "64 levels".
[[noreturn]] void refuse_pickle(const std::string& name, const std::string& limit);

/// Nodes may be shared, and may form cycles.
class Pickle {
 public:
  /// Throws `invalid_input`, about `name`.
  Pickle(const Bytes& bytes, const std::string& name);
  const PickleNode& root() const { return *root_; }

 private:
  std::deque<PickleNode> nodes_;
  const PickleNode* root_;
};

}  // namespace gramscope::detail
