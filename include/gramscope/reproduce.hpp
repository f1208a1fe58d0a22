#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gramscope/context.hpp"

namespace gramscope {

struct ReproduceOptions {
  std::vector<std::string> names = {};  ///< None runs all of `experiment_names()`.
  bool quick = false;                   ///< Smaller sizes and fewer draws.
  std::uint64_t seed = 0;
  // Folders of data; docs/reproduce.md says what they hold. Without one, its experiment is skipped.
  std::string images = {};
  std::string mnist = {};
  std::string eeg = {};
};

/// One value of an experiment.
struct Check {
  std::string experiment;
  std::string quantity;
  std::optional<double> published;
  /// By theory, or by an independent computation where the paper has none.
  std::optional<double> predicted;
  double measured = 0;
  double low = 0;  ///< The range in which the measured value must lie.
  double high = 0;

  bool passed() const { return measured >= low && measured <= high; }
};

struct SkippedExperiment {
  std::string name;
  std::string reason;  ///< With where to get its data.
};

namespace detail {
class Page;
}

struct Reproduction {
  ReproduceOptions options;
  std::vector<Check> checks;
  std::vector<SkippedExperiment> skipped;
  RunInfo run;
  std::shared_ptr<const detail::Page> gallery;  ///< For `save`.
};

GRAMSCOPE_API std::vector<std::string> experiment_names();

/// Runs the papers' experiments. A value outside its tolerance is no error. Throws `invalid_input`
/// for an unknown name, and `unusable_path` for a folder that lacks its data, before any work.
GRAMSCOPE_API Reproduction reproduce(Context& context, const ReproduceOptions& options = {});

}  // namespace gramscope
