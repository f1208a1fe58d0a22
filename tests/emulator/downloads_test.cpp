// What PCA without the verdict takes from the GPU: its results, and a few numbers for each row of
// the matrix that it solves.
#include <gtest/gtest.h>

#include "emulator.hpp"
#include "gramscope/gramscope.hpp"

namespace {

using namespace gramscope;

struct Traffic {
  Index bytes;  ///< Beyond the scores and the plane distances.
  std::size_t waits;
  std::string product;
};

Traffic traffic_of(Index rows, Index cols, PcaOptions options,
                   const ContextOptions& device = {.device = "cuda"}) {
  Matrix data(rows, cols);
  Context cpu({.device = "cpu"});
  generate_trajectory(cpu, {.steps = rows, .dims = cols}, data.view());
  options.verdict = false;
  Context context(device);
  auto* stream = static_cast<cudaStream_t>(context.stream());
  const std::size_t bytes = emulator::counts().downloaded_bytes;
  const std::size_t waits = emulator::times_drained(stream);
  const PcaResult result = pca(context, data.view(), options);
  EXPECT_GT(result.error_bound, 0);
  const Index results = 8 * rows * (result.scores.cols() + 1);
  return {static_cast<Index>(emulator::counts().downloaded_bytes - bytes) - results,
          emulator::times_drained(stream) - waits, result.run.product};
}

/// The bound's iteration brings two vectors a step, and the number of steps depends on the data, up
/// to 60. So the bytes are no polynomial in n, but they stay below a limit for each row.
TEST(Downloads, OfTheErrorBoundDoNotGrowWithTheSquareOfTheRows) {
  constexpr Index kMostNumbersForARow = 2 * 60 + 40;
  for (const auto& [precision, device, product] :
       {std::tuple(Precision::fast, "cuda:0", "bfloat16"),
        {Precision::mixed, "cuda:1", "float32"}}) {
    // At 400 rows, even one triangle of the Gram matrix would be over that limit.
    for (const Index rows : {100, 400}) {
      const Traffic traffic = traffic_of(rows, 4000, {.precision = precision}, {.device = device});
      EXPECT_EQ(traffic.product, product);
      EXPECT_LT(traffic.bytes, 8 * kMostNumbersForARow * rows) << product << " at " << rows;
    }
  }
}

/// With a + b n + c n² bytes, the second difference over n, 2n and 3n is 2 c n².
TEST(Downloads, OfFloat64ProductsDoNotGrowWithTheSquareOfTheRows) {
  constexpr Index kRows = 50, kCols = 2000;
  const auto bytes_for = [&](Index rows) {
    const Traffic traffic = traffic_of(rows, kCols, {});
    EXPECT_EQ(traffic.product, "float64");
    return traffic.bytes;
  };
  const Index second_difference =
      bytes_for(3 * kRows) - 2 * bytes_for(2 * kRows) + bytes_for(kRows);
  // One download of the Gram matrix would make c = 8.
  EXPECT_LT(std::abs(second_difference), kRows * kRows);
}

TEST(Downloads, OfTallDataAreItsResults) {
  constexpr Index kRows = 2048, kCols = 40;
  const Traffic few = traffic_of(kRows, kCols, {.components = 2});
  const Traffic many = traffic_of(4 * kRows, kCols, {.components = 2});
  EXPECT_GT(few.bytes, 0);
  // Less than a byte for each further row.
  EXPECT_LT(many.bytes - few.bytes, 3 * kRows);
  const Traffic wider = traffic_of(kRows, 2 * kCols, {.components = 2});
  EXPECT_LT(wider.bytes - few.bytes, kCols * kCols);
}

TEST(Downloads, OfTallDataWaitNoMoreForMoreBlocks) {
  constexpr Index kRows = 4096, kCols = 60;
  const ContextOptions tight{.device = "cuda", .memory = 900'000};
  Context context(tight);
  EXPECT_GT(plan_pca(context, Matrix(kRows, kCols).view(), {.components = 1}).panels, 4);
  const Traffic in_one_block = traffic_of(kRows, kCols, {.components = 1});
  const Traffic in_blocks = traffic_of(kRows, kCols, {.components = 1}, tight);
  EXPECT_GT(in_one_block.waits, 0U);
  EXPECT_EQ(in_blocks.waits, in_one_block.waits);
  EXPECT_EQ(in_blocks.bytes, in_one_block.bytes);
}

}  // namespace
