#include "io/checkpoints/discovery.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/bytes.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/unread_formats.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// A hub's cache has its files four folders below the step.
constexpr int kDeepestFolder = 5;

Paths files_below(const fs::path& folder, int depth = 0) {
  Paths files;
  for (const fs::path& entry : entries_in(folder)) {
    if (!is_folder(entry)) {
      files.push_back(entry);
    } else if (depth < kDeepestFolder) {
      std::ranges::copy(files_below(entry, depth + 1), std::back_inserter(files));
    }
  }
  return files;
}

/// One file for each set of weights: its index, its first shard, or itself.
Paths weights_among(const Paths& files, bool with_training_state = false) {
  std::map<fs::path, fs::path> by_whole_name;
  for (const fs::path& file : files) {
    std::string name = file.filename();
    if (name.ends_with(".distcp") || name == ".metadata") {
      // Accelerate gives the optimiser a distributed checkpoint of its own.
      if (!file.parent_path().filename().string().starts_with("optimizer_"))
        by_whole_name.emplace(file.parent_path() / ".metadata", file.parent_path() / ".metadata");
      continue;
    }
    constexpr std::string_view kIndex = ".index.json";
    if (name.ends_with(kIndex)) name.resize(name.size() - kIndex.size());
    if (const auto shard = Shard::in(name)) name = shard->before + shard->after;
    if (!is_weights_file(name) || (names_training_state(name) && !with_training_state)) continue;
    const fs::path whole = file.parent_path() / name;
    const fs::path index = whole.string() + std::string(kIndex);
    by_whole_name.emplace(whole, fs::exists(whole) ? whole : fs::exists(index) ? index : file);
  }
  std::set<fs::path> weights;
  for (const auto& entry : by_whole_name) weights.insert(entry.second);
  return {weights.begin(), weights.end()};
}

bool is_named(const fs::path& relative, const std::string& wanted) {
  return !wanted.empty() && (std::count(relative.begin(), relative.end(), wanted) > 0 ||
                             relative == wanted || checkpoint_stem(relative) == wanted);
}

class Finder {
 public:
  explicit Finder(const std::string& wanted) : wanted_(wanted) {}

  CheckpointSeries find(const Paths& inputs) {
    const bool listed = inputs.size() > 1;
    Paths entries = listed ? inputs : entries_in(inputs[0]);
    Paths files;
    for (fs::path& entry : entries) {
      if (!entry.has_filename()) entry = entry.parent_path();
      if (is_folder(entry)) {
        add_folder(entry, files_below(entry), listed);
      } else {
        if (listed) open_file(entry);
        files.push_back(entry);
      }
    }
    add_files(files);
    if (!listed && candidates_.size() < 2 && is_folder(inputs[0] / "checkpoints"))
      return Finder(wanted_).find({inputs[0] / "checkpoints"});
    if (candidates_.size() < 2) {
      for (const fs::path& entry : entries) {
        for (const fs::path& file : is_folder(entry) ? files_below(entry) : Paths{entry})
          reject_unread_format(file);
      }
      reject(
          "PCA needs at least two checkpoints, but found {} in {}; give the folder that holds them "
          "all",
          candidates_.size(), listed ? "the list" : inputs[0].string());
    }
    // A list without steps keeps its order.
    std::map<fs::path, Index> places;
    for (const fs::path& entry : entries) places.emplace(entry, std::ssize(places));
    std::ranges::stable_sort(candidates_, {}, [&](const Checkpoint& one) {
      const auto listed_as = places.lower_bound(one.place);
      return listed_as == places.end() ? std::ssize(places) : listed_as->second;
    });
    CheckpointSeries series = order_checkpoints(candidates_, listed);
    std::set<std::string> left_out;
    for (const Checkpoint& checkpoint : series.checkpoints)
      left_out.merge(others_[checkpoint.place]);
    if (!left_out.empty()) {
      notes_.push_back(fmt::format(
          "read {}, and left out {}; {} chooses another",
          series.checkpoints[0].file.lexically_relative(series.checkpoints[0].place).string(),
          listing({left_out.begin(), left_out.end()}), option::weights("NAME")));
    }
    series.notes.insert(series.notes.end(), notes_.begin(), notes_.end());
    return series;
  }

  CheckpointSeries find_one(const fs::path& path) {
    if (!is_folder(path)) return {{{path, path}}};
    const Paths files = files_below(path);
    add_folder(path, files, true);
    if (candidates_.empty()) reject("{} holds no weights", path.string());
    return {candidates_};
  }

 private:
  /// Lower is better. The trained model comes before an average, and a usual name before others.
  auto rank_of(const fs::path& relative) const {
    constexpr std::array<std::string_view, 8> kFiles{"model.safetensors",
                                                     "pytorch_model.bin",
                                                     "adapter_model.safetensors",
                                                     "adapter_model.bin",
                                                     "diffusion_pytorch_model.safetensors",
                                                     "diffusion_pytorch_model.bin",
                                                     "model.pt",
                                                     "model.pth"};
    constexpr std::array<std::string_view, 4> kFolders{"unet", "transformer", "mp_rank_00",
                                                       "mp_rank_00_000"};
    const std::string name = relative.filename();
    const auto usual =
        std::ranges::find_if(kFiles, [&](std::string_view file) { return name.starts_with(file); });
    return std::tuple(!is_named(relative, wanted_), names_average(relative.string()),
                      std::distance(relative.begin(), relative.end()),
                      std::ranges::find(kFolders, relative.begin()->string()) - kFolders.begin(),
                      usual - kFiles.begin(), !name.starts_with("mp_rank_00_"));
  }

  void add_folder(const fs::path& folder, const Paths& files, bool listed) {
    Paths weights = weights_among(files);
    for (fs::path& file : weights) file = file.lexically_relative(folder);
    std::ranges::stable_sort(weights, {}, [&](const fs::path& file) {
      return std::pair(rank_of(file), file.extension() != ".safetensors");
    });
    const std::string name = folder.filename();
    if (weights.empty()) {
      // A checkpoint folder that is still empty counts, so that it is reported.
      if (!name.starts_with("checkpoint-")) return;
      for (const fs::path& file : files) reject_unread_format(file);
      return candidates_.push_back({folder, {}, folder.string() + " holds no weights"});
    }
    std::set<std::string>& others = others_[folder];
    for (std::size_t at = 1; at < weights.size(); ++at) others.insert(weights[at]);
    const bool unclear = weights.size() > 1 && rank_of(weights[0]) == rank_of(weights[1]) &&
                         (weights[0].parent_path() != weights[1].parent_path() ||
                          checkpoint_stem(weights[0]) != checkpoint_stem(weights[1]));
    if (!unclear)
      return candidates_.push_back(
          {folder, folder / weights[0], "", is_named(weights[0], wanted_)});
    if (!listed && name.find_first_of("0123456789") == std::string::npos) return;
    candidates_.push_back(
        {folder,
         {},
         fmt::format("{} holds several sets of weights, such as {} and {}; choose one with {}",
                     folder.string(), weights[0].string(), weights[1].string(),
                     option::weights("NAME"))});
  }

  void add_files(const Paths& files) {
    Paths weights = weights_among(files);
    const Paths with_state = weights_among(files, true);
    const auto beginning = [](const fs::path& path) {
      const std::string name = path.filename();
      return name.substr(0, name.find_first_of("0123456789"));
    };
    Paths state;
    std::ranges::set_difference(with_state, weights, std::back_inserter(state));
    // Then the word is only part of the run's name, as in optimizer=adam-step=100.pt.
    const bool misnamed = weights.size() + candidates_.size() < 2 && state.size() > 1 &&
                          std::ranges::all_of(state, [&](const fs::path& file) {
                            return beginning(file) == beginning(state[0]);
                          });
    if (misnamed) weights = std::exchange(state, {});
    const int level = step_level(weights);
    if (level == 0 && !state.empty()) {
      notes_.push_back(fmt::format("skipped {} of training state, such as {}",
                                   counted(std::ssize(state), "file"),
                                   state[0].filename().string()));
    }
    std::map<fs::path, Paths> by_folder;
    for (const fs::path& file : weights) {
      if (level == 0 || misnamed) {
        candidates_.push_back(
            {ancestor(file, level), file, "", is_named(file.filename(), wanted_)});
      } else {
        by_folder[ancestor(file, level)].push_back(file);
      }
    }
    for (const auto& [folder, own] : by_folder) add_folder(folder, own, true);
  }

  const std::string& wanted_;
  std::vector<Checkpoint> candidates_;
  std::map<fs::path, std::set<std::string>> others_;  ///< The weights that each one leaves out.
  std::vector<std::string> notes_;
};

}  // namespace

CheckpointSeries find_checkpoint(const fs::path& path, const std::string& wanted) {
  return Finder(wanted).find_one(path);
}

CheckpointSeries find_checkpoints(const Paths& inputs, const std::string& wanted) {
  return Finder(wanted).find(inputs);
}

}  // namespace gramscope::detail
