// What the result.json of every command shares.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "core/options.hpp"
#include "gramscope/walk.hpp"

namespace gramscope::detail {

using Json = nlohmann::ordered_json;

/// Raised when a key or a file changes its meaning. Added keys do not raise it.
inline constexpr int kResultFormatVersion = 1;

/// The versions, the options, the device, the timings, the warnings and the notes.
Json result_head(const char* command, const Json& options, const RunInfo& run);

/// In ASCII, so that no name steers a terminal. Bytes that are not UTF-8, as a file name may have,
/// are replaced and not refused.
std::string dump(const Json& json);

/// The options with which a text file, or a whole run, was read.
void add_text_options(Json& options, const ReadOptions& reading);
void add_run_options(Json& options, const RunOptions& reading);

Json options_json(const Walk& walk, const PcaOptions& options);

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace gramscope::detail
