// What the verdict takes from the GPU: a few numbers for each row, and what its flips and its fit
// need, which is no more for more rows.
#include <gtest/gtest.h>

#include "emulator.hpp"
#include "gramscope/gramscope.hpp"

namespace {

using namespace gramscope;

Index bytes_downloaded_for(Index rows) {
  Matrix data(rows, 600);
  Context cpu({.device = "cpu"});
  // A directed run is measured twice, so it takes the longest way.
  generate_trajectory(cpu, {.steps = rows, .dims = data.cols(), .drift = 0.3}, data.view());
  Context context({.device = "cuda"});
  const std::size_t before = emulator::counts().downloaded_bytes;
  const PcaResult result =
      pca(context, data.view(), {.components = 1, .precision = Precision::float64});
  EXPECT_EQ(result.verdict.long_range.value().finding, Movement::directed);
  EXPECT_EQ(result.verdict.random_walk.value().eigenvalues.high.size(), 1U);
  return static_cast<Index>(emulator::counts().downloaded_bytes - before);
}

TEST(VerdictDownloads, DoNotGrowWithTheSquareOfTheRows) {
  // Both are more than the fit takes.
  constexpr Index kFew = 264, kMany = 456;
  constexpr Index kGrowthOfTheGramMatrix = 8 * (kMany * kMany - kFew * kFew);
  EXPECT_LT(bytes_downloaded_for(kMany) - bytes_downloaded_for(kFew), kGrowthOfTheGramMatrix / 6);
}

}  // namespace
