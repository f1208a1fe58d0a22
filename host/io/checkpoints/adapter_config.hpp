// What PEFT's adapter_config.json says of the updates that an adapter makes.
#pragma once

#include <filesystem>
#include <optional>
#include <regex>
#include <string>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

inline constexpr const char* kAdapterConfig = "adapter_config.json";

/// The one beside a file of weights, or else in the folder above. Empty if there is none.
std::filesystem::path find_adapter_config(const std::filesystem::path& weights);

/// Throws `invalid_input`, with the option that analyses such an adapter all the same.
[[noreturn]] void reject_adapter(const std::string& where, const std::string& cause);

class AdapterConfig {
 public:
  /// Throws `invalid_input` for a damaged file, and for an adapter whose stored tensors are neither
  /// LoRA's factors nor the trained weights themselves.
  explicit AdapterConfig(const std::filesystem::path& path);

  /// s = α / r, or α / √r for rsLoRA. `module` is the name that its factors have in common. Throws
  /// `invalid_input` unless `rank` is the r that is stated for it.
  double scale_of(std::string_view module, Index rank) const;
  /// Whether the adapted weights are stored as inputs × outputs.
  bool fan_in_fan_out() const { return fan_in_fan_out_; }

 private:
  /// A default, and the values for modules whose names end as a pattern says. The first counts.
  struct ByModule {
    std::optional<double> usual;
    std::vector<std::pair<std::regex, double>> patterns;

    std::optional<double> of(std::string_view module) const;
  };

  std::string path_;
  ByModule rank_, alpha_;
  bool rank_stabilised_ = false;
  bool fan_in_fan_out_ = false;
};

}  // namespace gramscope::detail
