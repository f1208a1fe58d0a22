// The emulator is only a witness if it catches mistakes.
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "planted_faults.hpp"
#include "tensor_core.hpp"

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

float tensor_dot(const std::vector<float>& a, const std::vector<float>& b) {
  float sum = 0;
  tensor_core_product({a.data(), 1}, {b.data(), 1}, std::ssize(a), 0x1p-14F, &sum, 1);
  return sum;
}

TEST(TensorCore, TruncatesEachTermAndEachSum) {
  const auto after_one = [](float factor) {
    std::vector<float> a(16, 0x1p-13F), b(16, factor);
    a[0] = b[0] = 1;
    return tensor_dot(a, b);
  };
  // Fifteen terms of 2⁻²⁵ are 3.75 last places. Terms just below that are lost whole.
  EXPECT_EQ(after_one(0x1p-12F), 1 + 3 * 0x1p-23F);
  EXPECT_EQ(after_one(0x1.FFCp-13F), 1);
  EXPECT_EQ(after_one(-0x1.FFCp-13F), 1);
  EXPECT_TRUE(std::isnan(after_one(NAN)));
}

TEST(TensorCore, AgreesWithAModelInNumPy) {
  std::vector<float> positive(4096), mixed(4096);
  for (int k = 0; k < 4096; ++k) {
    positive[k] = static_cast<float>(k * 37 % 2001) / 512;
    mixed[k] = static_cast<float>((k * 39 + 11) % 2001 - 1000) / 512;
  }
  // The exact sums are 20748.691 and 71.3697.
  EXPECT_EQ(tensor_dot(positive, positive), 0x1.443118p+14F);
  EXPECT_EQ(tensor_dot(positive, mixed), 0x1.1d7abap+6F);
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
