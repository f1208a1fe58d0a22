#pragma once

#include <filesystem>
#include <memory>

#include "gramscope/source.hpp"
#include "gramscope/walk.hpp"

namespace gramscope {

/// Opens a matrix file; docs/formats.md lists the formats. The first axis gives the rows, and
/// further axes are flattened. Throws `unusable_path` or `invalid_input`.
GRAMSCOPE_API std::unique_ptr<Source> open_matrix(const std::filesystem::path& path);

/// Writes the trajectory as a steps × dims .npy file of float32 or float64, a panel at a time.
GRAMSCOPE_API void save_trajectory(Context& context, const Walk& walk,
                                   const std::filesystem::path& path,
                                   ElementType type = ElementType::float32);

}  // namespace gramscope
