#pragma once

#include <filesystem>

namespace gramscope::detail {

/// Throws `UnreadFile`, with the format's name and a way out, for a file that holds weights in a
/// format that is not read.
void reject_unread_format(const std::filesystem::path& file);

}  // namespace gramscope::detail
