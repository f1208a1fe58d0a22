// The two passes of prewhitening: column moments, then the filter.
#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/whiten.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {

/// Sums are taken from the first row, which makes a constant column exactly zero and keeps an
/// offset from cancelling.
template <class T>
void moments_as(ConstMatrixView strip, MatrixView moments) {
  HWY_ALIGN double sums[kStrip] = {};
  HWY_ALIGN double squares[kStrip] = {};
  HWY_ALIGN double motion[kStrip] = {};
  HWY_ALIGN double previous[kStrip] = {};
  HWY_ALIGN double binades[kStrip] = {};
  HWY_ALIGN std::uint64_t used_bits[kStrip] = {};
  HWY_ALIGN double origin[kStrip];
  std::copy_n(strip.row<T>(0), strip.cols, origin);
  // Several rows at a time, so that the sums are loaded and stored less often.
  const auto add_rows = [&]<Index Count>(Index first) HWY_ATTR {
    const T* entries = strip.row<T>(first);
    const Index stride = strip.stride;
    const Index cols = strip.cols;
    for (Index col = 0; col < cols; ++col) {
#pragma GCC unroll 8
      for (Index row = 0; row < Count; ++row) {
        const double stored = entries[row * stride + col];
        used_bits[col] |= bits_as<std::uint64_t>(stored);
        binades[col] += squared_binade(stored);
        const double value = stored - origin[col];
        const double step = value - previous[col];
        previous[col] = value;
        sums[col] += value;
        squares[col] += value * value;
        motion[col] += step * step;
      }
    }
  };
  Index row = 0;
  for (; row + 8 <= strip.rows; row += 8) add_rows.template operator()<8>(row);
  for (; row < strip.rows; ++row) add_rows.template operator()<1>(row);
  // With few rows, this is most of the work.
  double* const out = moments.row<double>(0);
  const Index stride = moments.stride;
  const Index cols = strip.cols;
  const auto rows = static_cast<double>(strip.rows);
#pragma omp simd
  for (Index col = 0; col < cols; ++col) {
    const double mean = sums[col] / rows;
    out[kMean * stride + col] = origin[col] + mean;
    out[kVariance * stride + col] = squares[col] - sums[col] * mean;
    out[kMotion * stride + col] = motion[col];
    out[kRounding * stride + col] = rounding_weight(used_bits[col], binades[col], motion[col]);
  }
}

void moments_of_strip(ConstMatrixView strip, MatrixView moments) {
  with_wide_type(strip.type, [&]<class T>(T) { moments_as<T>(strip, moments); });
}

template <class In, class Out>
void whiten_as(ConstMatrixView strip, const double* HWY_RESTRICT means, const Whitening whitening,
               MatrixView out) {
  HWY_ALIGN double previous[kStrip];
  HWY_ALIGN double trends[kStrip];
  const Index cols = strip.cols;
  for (Index col = 0; col < strip.cols; ++col) {
    previous[col] = strip.row<In>(0)[col] - means[col];
    const double last = strip.row<In>(strip.rows - 1)[col] - means[col];
    trends[col] = whitening.trend(previous[col], last, strip.rows);
    out.row<Out>(0)[col] = Out(whitening.first_row(previous[col], trends[col]));
  }
  // Several rows at a time are several streams from memory, and share their loads.
  const auto filter_rows = [&]<Index Count>(Index first) HWY_ATTR {
    const In* from = strip.row<In>(first);
    Out* to = out.row<Out>(first);
    const Index from_stride = strip.stride;
    const Index to_stride = out.stride;
    const Whitening filter = whitening;
#pragma omp simd
    for (Index col = 0; col < cols; ++col) {
      const double mean = means[col];
      const double trend = trends[col];
      double before = previous[col];
#pragma GCC unroll 4
      for (Index row = 0; row < Count; ++row) {
        const double centred = from[row * from_stride + col] - mean;
        to[row * to_stride + col] = Out(filter.later_row(centred, before, trend));
        before = centred;
      }
      previous[col] = before;
    }
  };
  Index row = 1;
  for (; row + 4 <= strip.rows; row += 4) filter_rows.template operator()<4>(row);
  for (; row < strip.rows; ++row) filter_rows.template operator()<1>(row);
}

void whiten_strip(ConstMatrixView strip, const double* means, Whitening whitening, MatrixView out) {
  with_wide_type(strip.type, [&]<class In>(In) {
    with_type(out.type, [&]<class Out>(Out) { whiten_as<In, Out>(strip, means, whitening, out); });
  });
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(moments_of_strip);
HWY_EXPORT(whiten_strip);

void CpuBackend::column_moments(ConstMatrixView panel, MatrixView moments) {
  for_each_strip(panel.rows, panel.cols, kStrip, [&](Index col, Index width) {
    HWY_DYNAMIC_DISPATCH(moments_of_strip)
    (cols_of(panel, col, width), cols_of(moments, col, width));
  });
}

void CpuBackend::whiten(ConstMatrixView panel, const double* means, Whitening whitening,
                        MatrixView out, const StepMoments& steps) {
  if (steps.rounding != nullptr) add_step_moments(panel, steps.rounding, steps.sums);
  for_each_strip(panel.rows, panel.cols, kStrip, [&](Index col, Index width) {
    HWY_DYNAMIC_DISPATCH(whiten_strip)
    (cols_of(panel, col, width), means + col, whitening, cols_of(out, col, width));
  });
}

}  // namespace gramscope::detail
#endif
