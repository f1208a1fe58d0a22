// The emulator is only a witness if it catches mistakes.
#include <gtest/gtest.h>

#include "planted_faults.hpp"

namespace emulator {
namespace {

TEST(Emulator, RunsTheCorrectProgram) {
  for (int order = 0; order < 10; ++order) EXPECT_TRUE(run_with(Planted::none));
}

TEST(Emulator, TurnsHiddenMistakesIntoWrongAnswers) {
  for (const Planted fault :
       {Planted::missing_barrier, Planted::unwritten_shared_memory,
        Planted::unwritten_device_memory, Planted::missing_event_wait,
        Planted::missing_synchronisation, Planted::wrong_triangle, Planted::oversized_block}) {
    // A correct run first leaves the right values behind, as it might on a GPU.
    ASSERT_TRUE(run_with(Planted::none));
    EXPECT_FALSE(run_with(fault)) << "fault " << static_cast<int>(fault);
  }
}

TEST(EmulatorDeathTest, StopsAtIllegalOperations) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const auto& [fault, message] : std::initializer_list<std::pair<Planted, const char*>>{
           {Planted::divergent_barrier, "same barrier"},
           {Planted::shuffle_without_a_lane, "not those of its mask"},
           {Planted::write_past_the_end, "outside any allocation|use-after-poison"},
           {Planted::read_far_past_the_end, "outside any allocation"},
           {Planted::use_after_free, "outside any allocation"},
           {Planted::host_pointer_argument, "given a host pointer"},
           {Planted::host_reads_device_memory, "host touched device memory"},
           {Planted::wrong_copy_direction, "direction"},
           {Planted::wrong_device, "another device"}}) {
    const Planted planted = fault;
    EXPECT_DEATH(run_with(planted), message);
  }
}

}  // namespace
}  // namespace emulator
