// Results appear all at once or not at all: files wait in a hidden subfolder, and result.json,
// which marks a finished run, is the first to go and the last to come. The subfolder is renamed
// once it is whole, so that the next run can complete what a kill cut short.
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/options.hpp"
#include "core/text.hpp"
#include "distributed/identity.hpp"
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
constexpr const char* kWhole = ".gramscope-whole";

nlohmann::ordered_json parse_result(const fs::path& result) {
  std::ifstream stream(result);
  const auto json = nlohmann::ordered_json::parse(stream, nullptr, false);
  return json.is_object() ? json : nlohmann::ordered_json::object();
}

/// The files that a finished run says it wrote. Only plain names count, so that an edited
/// result.json cannot have anything outside its folder removed.
std::vector<std::string> files_listed_in(const fs::path& result) {
  std::vector<std::string> names;
  auto json = parse_result(result);
  for (const auto& entry : json["files"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    if (!name.empty() && name[0] != '.' && name.find('/') == std::string::npos) {
      names.push_back(name);
    }
  }
  return names;
}

/// Moves whole results into place, if there are any. It may be repeated from any point.
void move_into_place(const fs::path& path) try {
  const fs::path whole = path / kWhole;
  if (fs::exists(whole / kResult)) {
    const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const fs::path replaced = whole / ".replaced";
    if (fs::exists(path / kResult)) fs::rename(path / kResult, replaced);
    const std::vector<std::string> names = files_listed_in(whole / kResult);
    for (const std::string& name : files_listed_in(replaced)) {
      if (std::ranges::count(names, name) == 0) fs::remove(path / name);
    }
    for (const std::string& name : names) {
      if (fs::exists(whole / name)) fs::rename(whole / name, path / name);
    }
    fsync(folder.get());
    fs::rename(whole / kResult, path / kResult);
    fsync(folder.get());
  }
  fs::remove_all(whole);
} catch (const fs::filesystem_error& error) {
  throw Error(ErrorKind::write_failed,
              fmt::format("cannot write {}: {}", error.path1().string(), error.code().message()));
}

}  // namespace

struct ResultFolder::State {
  fs::path path;
  fs::path staging;
  FolderOptions options;
  std::vector<fs::path> created;  ///< Folders that did not exist, innermost first.
  std::optional<FileLock> lock;
  std::string job;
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

  bool may_be_done() const {
    return options.resume && !options.force && fs::exists(path / kResult);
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
    move_into_place(path);
    if (!may_be_done()) {
      check_replaceable(kResult);
      for (const std::string& name : options.outputs) check_replaceable(name);
      for (const std::string& name : files_listed_in(path / kResult)) check_replaceable(name);
    }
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

bool ResultFolder::holds_results_of(const std::string& options,
                                    const std::vector<std::string>& files) {
  State& state = *state_;
  const std::scoped_lock guard(state.mutex);
  state.job = digest(options) + digest(stamps_of(files));
  if (!state.may_be_done()) return false;
  auto result = parse_result(state.path / kResult);
  if (result["job"] != state.job) {
    state.refuse(
        fmt::format("it holds the results of other options or inputs; use {} to replace them",
                    option::force()));
  }
  state.json = result.dump(2) + "\n";
  for (const std::string& name : files_listed_in(state.path / kResult)) {
    if (!fs::exists(state.path / name))
      state.refuse(
          fmt::format("its results lack {}; use {} to make them again", name, option::force()));
  }
  return true;
}

fs::path ResultFolder::stage(const std::string& name) {
  const std::scoped_lock guard(state_->mutex);
  state_->check_replaceable(name);
  if (std::ranges::count(state_->staged, name) == 0) state_->staged.push_back(name);
  return state_->staging / name;
}

void ResultFolder::publish(const std::string& json) {
  State& state = *state_;
  const std::scoped_lock guard(state.mutex);
  state.check_replaceable(kResult);
  std::erase_if(state.staged, [&](const auto& name) { return !fs::exists(state.staging / name); });
  auto result = nlohmann::ordered_json::parse(json);
  if (!state.job.empty()) result["job"] = state.job;
  result["files"] = state.staged;
  state.json = result.dump(2) + "\n";
  write_file(state.staging / kResult, state.json);
  std::error_code error;
  fs::rename(state.staging, state.path / kWhole, error);
  if (error) {
    throw Error(ErrorKind::write_failed,
                fmt::format("cannot write {}: {}", state.path.string(), error.message()));
  }
  move_into_place(state.path);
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
