// The traits of known cards against what was measured on them.
#include "backend/gpu_traits.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

constexpr detail::Traits kH100Traits = detail::gpu_traits({9, 0, 132, 1.98e9, 2, 3.35e12});

TEST(GpuTraits, GiveAnH100ItsMeasuredRates) {
  EXPECT_NEAR(kH100Traits.float64_rate / 57e12, 1, 0.15);
  EXPECT_NEAR(kH100Traits.float32_rate / 51e12, 1, 0.15);
  EXPECT_NEAR(kH100Traits.half_rate / 760e12, 1, 0.15);
  EXPECT_NEAR(kH100Traits.normals_rate / 464e9, 1, 0.15);
  EXPECT_NEAR(kH100Traits.memory_bandwidth / 2.9e12, 1, 0.15);
}

TEST(GpuTraits, BoundTheWorkspacesThatCusolverAskedFor) {
  // In multiples of the matrix's own size.
  for (const auto& [order, measured] : {std::pair<Index, double>{32, 91.0},
                                        {100, 17.2},
                                        {256, 7.0},
                                        {1000, 4.2},
                                        {3000, 4.0},
                                        {65'536, 4.0}}) {
    const double planned =
        kH100Traits.eigh.workspace_bytes(order, 1) / detail::bytes_of(order, order);
    EXPECT_GE(planned, measured) << order;
    EXPECT_LE(planned, 1.1 * measured) << order;
  }
}

TEST(GpuTraits, ChargeOnlyForAWorkspaceBeyondTheHeldOne) {
  EXPECT_EQ(detail::eigh_bytes(kH100Traits, 1000, 10, 1), 8.0 * 1000 * 1001);
  EXPECT_GT(detail::eigh_bytes(kH100Traits, 3000, 10, 1), 5 * 8.0 * 3000 * 3000);
}

TEST(GpuTraits, KeepABatchBelowTheReportedCeiling) {
  const Index batch = detail::largest_eigh_batch(kH100Traits, 1000);
  EXPECT_LE(batch, 510);
  EXPECT_GE(batch, 450);
  EXPECT_EQ(detail::eigh_bytes(kH100Traits, 1000, 1, 1000),
            detail::eigh_bytes(kH100Traits, 1000, 1, batch));
  EXPECT_EQ(detail::largest_eigh_batch(kH100Traits, 1025), 1);
}

}  // namespace
}  // namespace gramscope::test
