// Recurrences down the columns. A strip of columns keeps its state in L1 and fills the lanes.
#include "cpu/backend.hpp"
#include "cpu/noise.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {

template <class Push, class Alpha, class Out>
HWY_INLINE void advance_row(double momentum, const Alpha& alpha, const Push& push,
                            double* positions, double* velocities, Out* out, Index cols) {
#pragma omp simd
  for (Index col = 0; col < cols; ++col) {
    velocities[col] =
        Recurrence{alpha(col), momentum}.next_velocity(positions[col], velocities[col], push(col));
    positions[col] += velocities[col];
    out[col] = static_cast<Out>(positions[col]);
  }
}

template <class Out>
void walk_strip_as(const WalkForcing& input, Index first, MatrixView state, MatrixView out) {
  HWY_ALIGN float drawn[kNormalsPerDraw * kNoiseStrip];
  HWY_ALIGN double alphas[kNoiseStrip];
  HWY_ALIGN double deviations[kNoiseStrip];
  for (Index col = 0; col < out.cols; ++col) {
    alphas[col] = input.alphas != nullptr ? input.alphas[first + col] : input.recurrence.alpha;
    deviations[col] = input.alphas != nullptr ? input.deviations[first + col] : 1;
  }
  for (Index row = 0; row < out.rows; ++row) {
    const double gain = input.forcing.gain(input.noise.first_row + row);
    const double drift = input.forcing.drift;
    const auto advance = [&](const auto* noise) {
      advance_row(
          input.recurrence.momentum, [&](Index col) { return alphas[col]; },
          [&](Index col) { return gain * deviations[col] * noise[col] + drift; },
          state.row<double>(0), state.row<double>(1), out.row<Out>(row), out.cols);
    };
    if (input.given.data != nullptr) {
      advance(input.given.row<double>(row) + first);
      continue;
    }
    if (row % kNormalsPerDraw == 0) detail::draw_noise(input.noise.at(row, first), out.cols, drawn);
    advance(drawn + row % kNormalsPerDraw * kNoiseStrip);
  }
}

void walk_strip(const WalkForcing& input, Index first, MatrixView state, MatrixView out) {
  if (out.type == ElementType::float64) return walk_strip_as<double>(input, first, state, out);
  walk_strip_as<float>(input, first, state, out);
}

void scan_strip(Recurrence recurrence, MatrixView strip) {
  HWY_ALIGN double positions[kNoiseStrip] = {};
  HWY_ALIGN double velocities[kNoiseStrip] = {};
  for (Index row = 0; row < strip.rows; ++row) {
    auto* entries = strip.row<double>(row);
    advance_row(
        recurrence.momentum, [=](Index) { return recurrence.alpha; },
        [=](Index col) { return entries[col]; }, positions, velocities, entries, strip.cols);
  }
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(walk_strip);
HWY_EXPORT(scan_strip);

void CpuBackend::walk(const WalkForcing& input, MatrixView state, MatrixView out) {
  for_each_strip(out.rows, out.cols, kNoiseStrip, [&](Index col, Index width) {
    HWY_DYNAMIC_DISPATCH(walk_strip)
    (input, col, cols_of(state, col, width), cols_of(out, col, width));
  });
}

void CpuBackend::scan(Recurrence recurrence, MatrixView matrix) {
  for_each_strip(matrix.rows, matrix.cols, kNoiseStrip, [&](Index col, Index width) {
    HWY_DYNAMIC_DISPATCH(scan_strip)(recurrence, cols_of(matrix, col, width));
  });
}

}  // namespace gramscope::detail
#endif
