// What the name of a column suggests that it holds. Its values must bear that out.
#pragma once

#include <cstdint>
#include <string_view>

namespace gramscope::detail {

/// The first three are in the order in which they are preferred as a run's steps.
enum class Heading : std::uint8_t { step, epoch, time, identifier, label, unnamed, other };

/// Letter case, separators and a unit in brackets do not matter: "Time (s)" is a time, and
/// "trainer/global_step" a step.
Heading heading_of(std::string_view name);

}  // namespace gramscope::detail
