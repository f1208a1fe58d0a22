#pragma once

#include <cstdint>

#include "gramscope/export.hpp"

namespace emulator {

enum class Planted : std::uint8_t {
  none,
  missing_barrier,
  unwritten_shared_memory,
  divergent_barrier,
  shuffle_without_a_lane,
  write_past_the_end,
  read_far_past_the_end,
  host_pointer_argument,
  host_reads_device_memory,
  use_after_free,
  unwritten_device_memory,
  missing_event_wait,
  missing_synchronisation,
  wrong_copy_direction,
  wrong_device,
  wrong_triangle,
  oversized_block,
};

/// Runs a small CUDA program with one mistake in it, and returns whether its answer was right.
GRAMSCOPE_API bool run_with(Planted fault);

}  // namespace emulator
