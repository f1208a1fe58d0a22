#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gramscope/mixture.hpp"

namespace gramscope::cli {

/// From such as "rows=128,mean=5@0,scale=1.5,toeplitz=0.4". `mean`, `variances` and `covariance`
/// may name files, which are read and added to `files`.
MixtureClass parse_mixture_class(const std::string& text, Index dims,
                                 std::vector<std::filesystem::path>& files);

}  // namespace gramscope::cli
