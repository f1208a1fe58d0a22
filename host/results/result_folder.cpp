// Results appear all at once or not at all: files wait in a hidden subfolder, and result.json,
// which marks a finished run, is the first to go and the last to come.
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/options.hpp"
#include "core/text.hpp"
#include "gramscope/results.hpp"
#include "io/bytes.hpp"
#include "io/file_lock.hpp"
#include "io/output_file.hpp"

namespace gramscope {
namespace {

using namespace detail;
namespace fs = std::filesystem;

constexpr const char* kResult = "result.json";
constexpr const char* kLock = ".gramscope-lock";

/// The files that a finished run says it wrote. Only plain names count, so that an edited
/// result.json cannot have anything outside its folder removed.
std::vector<std::string> files_listed_in(const fs::path& result) {
  std::vector<std::string> names;
  std::ifstream stream(result);
  const auto json = nlohmann::json::parse(stream, nullptr, false);
  if (!json.is_object() || !json.contains("files")) return names;
  for (const auto& entry : json["files"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    if (!name.empty() && name[0] != '.' && name.find('/') == std::string::npos) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace

struct ResultFolder::State {
  fs::path path;
  fs::path staging;
  FolderOptions options;
  std::vector<fs::path> created;  ///< Folders that did not exist, innermost first.
  std::optional<FileLock> lock;
  std::vector<std::string> outdated;
  std::vector<std::string> staged;
  std::string json;
  std::mutex mutex;

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(ErrorKind::unusable_path,
                fmt::format("cannot write results to {}: {}", path.string(), reason));
  }

  void check_replaceable(const std::string& name) const {
    std::error_code error;
    if (!fs::exists(path / name, error)) return;
    for (const fs::path& input : options.inputs) {
      if (fs::equivalent(split_key(input).first, path / name, error)) {
        refuse(fmt::format("that would replace the input {}; choose another folder", name));
      }
    }
    if (fs::is_directory(path / name, error)) refuse(name + " is a folder");
    if (!options.force)
      refuse(fmt::format("it holds {} already; use {} to replace it", name, option::force()));
  }

  void unlock() {
    unlink((path / kLock).c_str());
    lock.reset();
  }

  void open() {
    std::error_code error;
    for (fs::path level = path; !level.empty() && !fs::exists(level, error) && !error;
         level = level.parent_path()) {
      created.push_back(level);
    }
    fs::create_directories(path, error);
    if (error) refuse(error.message());
    try {
      lock.emplace(path / kLock);
    } catch (const std::system_error& failure) {
      refuse(failure.code().value() == EWOULDBLOCK ? "another run is writing there"
                                                   : failure.code().message());
    }
    outdated = files_listed_in(path / kResult);
    check_replaceable(kResult);
    for (const std::string& name : options.outputs) check_replaceable(name);
    for (const std::string& name : outdated) check_replaceable(name);
    fs::remove_all(staging, error);
    fs::create_directory(staging, error);
    if (error) refuse(error.message());
  }
};

ResultFolder::ResultFolder(const fs::path& path, const FolderOptions& options)
    : state_(std::make_unique<State>()) {
  state_->path = path;
  state_->staging = path / ".gramscope-partial";
  state_->options = options;
  try {
    state_->open();
  } catch (...) {
    discard();
    throw;
  }
}

ResultFolder::~ResultFolder() { discard(); }

fs::path ResultFolder::stage(const std::string& name) {
  const std::scoped_lock guard(state_->mutex);
  state_->check_replaceable(name);
  if (std::ranges::count(state_->staged, name) == 0) state_->staged.push_back(name);
  return state_->staging / name;
}

void ResultFolder::publish(const std::string& json) {
  State& state = *state_;
  const std::scoped_lock guard(state.mutex);
  std::erase_if(state.staged, [&](const auto& name) { return !fs::exists(state.staging / name); });
  auto result = nlohmann::ordered_json::parse(json);
  result["files"] = state.staged;
  state.json = result.dump(2) + "\n";
  write_file(state.staging / kResult, state.json);
  const Descriptor folder(::open(state.path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  try {
    fs::remove(state.path / kResult);
    for (const std::string& name : state.outdated) fs::remove(state.path / name);
    for (const std::string& name : state.staged)
      fs::rename(state.staging / name, state.path / name);
    fsync(folder.get());
    fs::rename(state.staging / kResult, state.path / kResult);
    fsync(folder.get());
    fs::remove(state.staging);
  } catch (const fs::filesystem_error& error) {
    throw Error(ErrorKind::write_failed,
                fmt::format("cannot write {}: {}", error.path1().string(), error.code().message()));
  }
  state.unlock();
}

std::string ResultFolder::published() const { return state_->json; }

void ResultFolder::discard() noexcept {
  const std::scoped_lock guard(state_->mutex);
  if (!state_->lock || !state_->lock->descriptor()) return;
  std::error_code ignored;
  fs::remove_all(state_->staging, ignored);
  state_->unlock();
  for (const fs::path& folder : state_->created) rmdir(folder.c_str());
}

}  // namespace gramscope
