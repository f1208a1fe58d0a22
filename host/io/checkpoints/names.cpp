#include "io/checkpoints/names.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"

namespace gramscope::detail {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool ends_in(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::vector<std::string> own = words_of(last_component(name));
  return !own.empty() && is_among(own.back(), words);
}

/// Megatron and DeepSpeed keep each rank's share of the weights in these.
bool is_rank_file(std::string_view name) {
  return name.find("model_optim_rng") != std::string::npos ||
         name.find("model_states") != std::string::npos;
}

}  // namespace

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  bool after_letter = false, after_small = false;
  for (const char letter : name) {
    const bool small = letter >= 'a' && letter <= 'z', capital = letter >= 'A' && letter <= 'Z';
    if ((small && !after_letter) || (capital && (!after_letter || after_small)))
      words.emplace_back();
    if (small || capital) words.back() += capital ? static_cast<char>(letter - 'A' + 'a') : letter;
    after_letter = small || capital;
    after_small = small;
  }
  return words;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words_of(name),
                             [&](const std::string& word) { return is_among(word, words); });
}

std::vector<std::string_view> components_of(std::string_view name) {
  std::vector<std::string_view> components;
  for (std::size_t at = 0, end = 0; at <= name.size(); at = end + 1) {
    end = std::min(name.find_first_of("./", at), name.size());
    components.push_back(name.substr(at, end - at));
  }
  return components;
}

bool names_optimizer(std::string_view name) {
  if (is_rank_file(name)) return false;
  return has_word(name, {"optimizer", "optimizers", "optimiser", "optim", "adam", "adamw"}) ||
         std::ranges::any_of(components_of(name), [](std::string_view component) {
           return is_among(component, {"opt", "opt_state", "exp_avg", "exp_avg_sq"});
         });
}

bool names_training_state(std::string_view name) {
  return names_optimizer(name) ||
         (!is_rank_file(name) && has_word(name, {"scheduler", "rng", "random", "scaler", "sampler",
                                                 "args", "dataloader", "trainer"}));
}

bool names_average(std::string_view name) {
  return has_word(name, {"ema", "swa", "avg", "average", "averaged", "averaging", "teacher"});
}

bool names_parameter(std::string_view name) {
  return has_word(last_component(name), {"weight", "bias", "kernel"});
}

bool names_metric(std::string_view name) {
  return ends_in(name, {"loss", "losses", "step", "steps", "epoch", "iter", "iteration", "count",
                        "lr", "acc", "accuracy", "score"});
}

bool names_learned_number(std::string_view name) {
  return has_word(name, {"temperature", "temp", "tau", "scale", "gate", "alpha", "gamma"});
}

bool names_part(std::string_view file) {
  return is_rank_file(file) || has_word(file, {"stage", "pp", "layer", "expert", "part"});
}

std::optional<int> wrapper_rank(std::string_view key) {
  const std::vector<std::string> words = words_of(key);
  const auto is_general = [](const std::string& word) {
    return is_among(word, {"current", "model", "module", "net", "network", "state", "dict",
                           "weights", "params", "parameters"});
  };
  if (words.empty() || !std::ranges::all_of(words, is_general) ||
      key.find_first_of("0123456789.") != std::string::npos)
    return std::nullopt;
  // Lightning's weight averaging puts the average under "state_dict".
  if (words[0] == "current") return 0;
  if (words.back() == "dict") return 1;
  if (words[0] == "model") return 2;
  return words[0] == "state" ? 4 : 3;
}

FileRank FileRank::of(const std::string& path) {
  constexpr std::array<std::string_view, 3> kFolders{"unet", "transformer", "mp_rank_00"};
  constexpr std::array<std::string_view, 5> kFiles{"model", "pytorch_model", "adapter_model",
                                                   "diffusion_pytorch_model", ".metadata"};
  if (path.empty()) return {};
  const std::filesystem::path relative = path;
  const auto* file = std::ranges::find(kFiles, checkpoint_stem(relative));
  return {names_average(path), std::distance(relative.begin(), relative.end()),
          std::ranges::find(kFolders, relative.begin()->string()) - kFolders.begin(),
          file - kFiles.begin(), file != kFiles.end() || is_rank_file(path)};
}

}  // namespace gramscope::detail
