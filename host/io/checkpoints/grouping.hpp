#pragma once

#include "io/tensor.hpp"

namespace gramscope::detail {

std::string group_of(const std::string& name, const Shape& shape, Grouping grouping);

}  // namespace gramscope::detail
