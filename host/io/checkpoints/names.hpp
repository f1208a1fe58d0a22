// What the name of a tensor, a key or a file suggests. Names are asked last: they decide only what
// the files and their values leave open.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gramscope::detail {

/// The runs of letters, in lower case and cut where a capital follows a small letter.
std::vector<std::string> words_of(std::string_view name);
bool has_word(std::string_view name, std::initializer_list<std::string_view> words);

/// The pieces between dots and slashes.
std::vector<std::string_view> components_of(std::string_view name);
inline std::string_view last_component(std::string_view name) {
  return name.substr(name.find_last_of("./") + 1);
}

bool names_optimizer(std::string_view name);
/// An optimiser, a scheduler, a generator and the like. Such a file may be in any format.
bool names_training_state(std::string_view name);
/// A running average of the weights, or a teacher.
bool names_average(std::string_view name);
/// It ends as the parameters of PyTorch's and Flax's layers do.
bool names_parameter(std::string_view name);
/// It ends in a loss, a count or the like.
bool names_metric(std::string_view name);
/// A single number that models often learn, such as a temperature.
bool names_learned_number(std::string_view name);
/// A file with one stage, layer or slice of a model, whose fellows may have the same shapes.
bool names_part(std::string_view file);

/// For a key that says only that the model is inside, as "state_dict" does. Lower is surer.
std::optional<int> wrapper_rank(std::string_view key);

/// How usual a path within a checkpoint is for the trained model. Lower is better.
struct FileRank {
  bool is_average = false;
  std::ptrdiff_t depth = 0;
  std::ptrdiff_t folder = 0;
  std::ptrdiff_t file = 0;
  bool is_usual = false;

  static FileRank of(const std::string& path);
  auto operator<=>(const FileRank&) const = default;
};

}  // namespace gramscope::detail
