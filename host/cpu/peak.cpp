#include "cpu/peak.hpp"

#include <omp.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/peak.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Independent multiply-adds in registers. Returns how many operations they were.
template <class T, bool Pairs>
double multiply_in_registers() {
  constexpr int kChains = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 14 : 28;
  constexpr int kPasses = 1'000'000;
  const hn::ScalableTag<T> tag;
  const volatile T hidden = 0.5;
  const T unknown = hidden;
  const auto factor = hn::Set(tag, unknown);
  hn::Vec<decltype(tag)> sums[kChains];
  // Every loop over the sums is unrolled, or they would stay in memory.
#pragma GCC unroll 28
  for (int chain = 0; chain < kChains; ++chain)
    sums[chain] = hn::Set(tag, unknown + static_cast<T>(chain));
  for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 28
    for (auto& sum : sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
      if constexpr (Pairs) {
        asm("vdpbf16ps %1, %1, %0" : "+v"(sum.raw) : "v"(factor.raw));
        continue;
      }
#endif
      sum = hn::MulAdd(factor, factor, sum);
    }
  }
  auto total = hn::Zero(tag);
#pragma GCC unroll 28
  for (const auto& sum : sums) total = total + sum;
  [[maybe_unused]] const volatile T kept = hn::GetLane(hn::SumOfLanes(tag, total));
  return (Pairs ? 4.0 : 2.0) * kChains * kPasses * static_cast<double>(hn::Lanes(tag));
}

double multiply_at_peak(ElementType type) {
  if (type == ElementType::float64) return multiply_in_registers<double, false>();
  if (type == ElementType::float32) return multiply_in_registers<float, false>();
  return multiply_in_registers<float, true>();
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(multiply_at_peak);

double multiply_add_rate(ElementType type) {
  const double start = omp_get_wtime();
  double operations = 0;
#pragma omp parallel reduction(+ : operations)
  operations += HWY_DYNAMIC_DISPATCH(multiply_at_peak)(type);
  return operations / (omp_get_wtime() - start);
}

}  // namespace gramscope::detail
#endif
