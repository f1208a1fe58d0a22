#include "io/checkpoints/grouping.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// The name up to the first number in it, or else without the last part.
std::string layer_of(const std::string& name) {
  for (std::size_t at = 0, end = 0; (end = name.find_first_of("./", at)) != std::string::npos;
       at = end + 1) {
    if (end > at && name.find_first_not_of("0123456789", at) == end) return name.substr(0, end);
  }
  return name.substr(0, name.find_last_of("./"));
}

std::string kind_of(const std::string& name, const Shape& shape) {
  const std::string lower = "." + lowercase(name);
  const auto has = [&](std::initializer_list<std::string_view> pieces) {
    return std::ranges::any_of(
        pieces, [&](std::string_view piece) { return lower.find(piece) != std::string::npos; });
  };
  // Only a norm has a weight with one axis, whatever it is called.
  if (has({"norm", ".ln_", ".ln.", ".bn"}) || (shape.size() == 1 && lower.ends_with(".weight")))
    return "norms";
  if (has({"attn", "attention"})) return "attention";
  if (has({"mlp", "ffn", "feed_forward", "densereludense", ".intermediate.", ".output.dense",
           ".fc1.", ".fc2.", ".linear1.", ".linear2."}))
    return "feed-forward";
  if (has({"emb", ".wte.", ".wpe."})) return "embeddings";
  if (has({"head.", ".classifier."})) return "head";
  if (shape.size() > 2) return "convolutions";
  return shape.size() == 2 ? "other matrices" : "biases and other vectors";
}

}  // namespace

std::string group_of(const std::string& name, const Shape& shape, Grouping grouping) {
  if (grouping == Grouping::kind) return kind_of(name, shape);
  return grouping == Grouping::layer ? layer_of(name) : name;
}

}  // namespace gramscope::detail
