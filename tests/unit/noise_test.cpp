#include <cmath>
#include <numbers>

#include "support.hpp"

namespace gramscope::test {
namespace {

using detail::NoiseBlock;
using detail::Purpose;

/// Philox4x32-10 and Box–Muller from their definitions, one value at a time.
double plain_normal(const NoiseBlock& block, Index row, Index col) {
  const std::uint64_t offset =
      (static_cast<std::uint64_t>(block.purpose) << 60U) + block.first_row + row;
  const std::uint64_t sequence = block.first_col + col;
  std::array<std::uint32_t, 4> words;
  std::ranges::copy(std::array{offset / 4, offset / 4 >> 32U, sequence, sequence >> 32U},
                    words.begin());
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
    const std::uint64_t low_key = block.seed + std::uint64_t{round} * 0x9E3779B9;
    const std::uint64_t high_key = (block.seed >> 32U) + std::uint64_t{round} * 0xBB67AE85;
    std::ranges::copy(std::array{second >> 32U ^ words[1] ^ low_key, second,
                                 first >> 32U ^ words[3] ^ high_key, first},
                      words.begin());
  }
  const std::size_t pair = offset % 4 / 2 * 2;
  const double uniform = static_cast<float>(words[pair]) * 0x1p-32F + 0x1p-33F;
  const double angle = 2 * std::numbers::pi * (words[pair + 1] + 0.5) * 0x1p-32;
  return std::sqrt(-2 * std::log(uniform)) * (offset % 2 == 0 ? std::sin(angle) : std::cos(angle));
}

Matrix plain_noise(const NoiseBlock& block, Index rows, Index cols) {
  return tabulate(rows, cols, [&](Index i, Index j) { return plain_normal(block, i, j); });
}

// A GPU takes sines from its fast hardware unit.
constexpr double kNormalTolerance = 1e-5;

using Philox = DeviceTest;
GRAMSCOPE_RUN_ON(Philox, devices_and_simd_targets());

TEST_P(Philox, DependsOnSeedAndPositionOnly) {
  // The second block crosses the columns at which the subsequence's low word wraps.
  for (const NoiseBlock& block :
       {NoiseBlock{},
        NoiseBlock{0xFEDCBA9876543210, Purpose::features, Index{1} << 35, (Index{1} << 32) - 21}}) {
    const Matrix expected = plain_noise(block, 19, 303);
    for (const ElementType type : kTypes) {
      const Array aligned = Array::panel(backend(), 19, 303, type);
      for (const MatrixView out : {MatrixView(aligned), blank(19, 303, type)}) {
        backend().noise(block, out);
        EXPECT_TRUE(
            near(fetch(out), expected, type == ElementType::bfloat16 ? 0x1p-6 : kNormalTolerance));
      }
    }
  }
}

TEST_P(Philox, IsStandardNormal) {
  constexpr Index kCount = Index{40} * 5000;
  const MatrixView out = blank(40, 5000, ElementType::float32);
  backend().noise({.seed = 5}, out);
  Matrix values = fetch(out);
  std::sort(values.data(), values.data() + kCount);
  double distance = 0;
  for (Index rank = 0; rank < kCount; ++rank) {
    const double expected = std::erfc(-values.data()[rank] / std::numbers::sqrt2) / 2;
    ASSERT_FALSE(std::isnan(expected));
    distance = std::max(distance, std::abs(expected - static_cast<double>(rank) / kCount));
  }
  // Kolmogorov's critical value at the 0.1% level.
  EXPECT_LT(distance, 1.95 / std::sqrt(kCount));
}

TEST_P(Philox, DrivesAWalkAcrossCalls) {
  const Walk walk{.alpha = 0.1, .momentum = 0.6, .drift = 2, .decay = 0.004};
  for (const auto& [rows, cols] : {std::pair<Index, Index>{9, 300}, {523, 37}}) {
    const NoiseBlock block{.seed = 9, .first_col = 11};
    const Matrix expected = run_process(walk, plain_noise(block, rows, cols));
    const detail::Forcing forcing{1, walk.decay, walk.drift / std::sqrt(static_cast<double>(cols))};
    for (const ElementType type : {ElementType::float64, ElementType::float32}) {
      const MatrixView state = place(Matrix(2, cols));
      const MatrixView out = blank(rows, cols, type);
      const Index split = rows / 8 * 4;
      backend().walk({block, {walk.alpha, walk.momentum}, forcing}, state, rows_of(out, 0, split));
      backend().walk({block.at(split, 0), {walk.alpha, walk.momentum}, forcing}, state,
                     rows_of(out, split, rows - split));
      EXPECT_TRUE(near(fetch(out), expected, 10 * kNormalTolerance));
    }
  }
}

}  // namespace
}  // namespace gramscope::test
