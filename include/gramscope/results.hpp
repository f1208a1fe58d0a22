#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "gramscope/pca.hpp"
#include "gramscope/walk.hpp"

namespace gramscope {

struct FolderOptions {
  bool force = false;  ///< Replace a finished result.
  /// Files that the run reads. A folder where results would replace one of them is refused.
  std::vector<std::filesystem::path> inputs = {};
};

/// A folder that is about to take one run's results. Open it before the work, so that an unusable
/// one is found early. Files wait under temporary names until `save`, and vanish without it.
class GRAMSCOPE_API ResultFolder {
 public:
  /// Throws `unusable_path` if the folder is not writable, is in use, or holds results already.
  explicit ResultFolder(const std::filesystem::path& path, const FolderOptions& options = {});
  ResultFolder(const ResultFolder&) = delete;
  ResultFolder& operator=(const ResultFolder&) = delete;
  ~ResultFolder();

  /// Where to write the file that `save` will publish as `name`.
  std::filesystem::path stage(const std::string& name);

  /// Publishes the staged files, and then `json` as result.json. Every `save` ends with it.
  void publish(const std::string& json);

  /// The text of the published result.json, which also lists the files.
  std::string published() const;

  /// Removes what is staged. Another thread may call it while the run goes on.
  void discard() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes the result's files and publishes the folder. Throws `write_failed`.
GRAMSCOPE_API void save(ResultFolder& folder, const PcaResult& result);
GRAMSCOPE_API void save(ResultFolder& folder, const SimulationResult& result);

/// The text of result.json.
GRAMSCOPE_API std::string to_json(const PcaResult& result);
GRAMSCOPE_API std::string to_json(const SimulationResult& result);

/// A few lines and a table, for people.
GRAMSCOPE_API std::string summary(const PcaResult& result);
GRAMSCOPE_API std::string summary(const SimulationResult& result);

}  // namespace gramscope
