// Recurrences down the columns. A strip of columns keeps its phases in L1 and fills the lanes.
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

template <class Push, class Out>
HWY_INLINE void advance_row(Recurrence recurrence, double gain, double drift, const Push* pushes,
                            double* positions, double* velocities, Out* out, Index cols) {
#pragma omp simd
  for (Index col = 0; col < cols; ++col) {
    const double push = gain * pushes[col] + drift;
    velocities[col] = recurrence.next_velocity(positions[col], velocities[col], push);
    positions[col] += velocities[col];
    out[col] = static_cast<Out>(positions[col]);
  }
}

void walk_strip(const NoiseBlock& block, Recurrence recurrence, Forcing forcing, MatrixView phases,
                MatrixView out) {
  HWY_ALIGN float normals[kNormalsPerDraw * kNoiseStrip];
  auto* positions = phases.row<double>(0);
  auto* velocities = phases.row<double>(1);
  for (Index row = 0; row < out.rows; ++row) {
    if (row % kNormalsPerDraw == 0) detail::draw_normals(block.at(row, 0), out.cols, normals);
    const float* pushes = normals + row % kNormalsPerDraw * kNoiseStrip;
    const double gain = forcing.gain(block.first_row + row);
    if (out.type == ElementType::float64) {
      advance_row(recurrence, gain, forcing.drift, pushes, positions, velocities,
                  out.row<double>(row), out.cols);
    } else {
      advance_row(recurrence, gain, forcing.drift, pushes, positions, velocities,
                  out.row<float>(row), out.cols);
    }
  }
}

void scan_strip(Recurrence recurrence, MatrixView strip) {
  HWY_ALIGN double positions[kNoiseStrip] = {};
  HWY_ALIGN double velocities[kNoiseStrip] = {};
  for (Index row = 0; row < strip.rows; ++row) {
    auto* entries = strip.row<double>(row);
    advance_row(recurrence, 1.0, 0.0, entries, positions, velocities, entries, strip.cols);
  }
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(walk_strip);
HWY_EXPORT(scan_strip);

void CpuBackend::walk(const NoiseBlock& block, Recurrence recurrence, Forcing forcing,
                      MatrixView phases, MatrixView out) {
  for_each_strip(out.rows, out.cols, kNoiseStrip, [&](Index col, Index width) {
    HWY_DYNAMIC_DISPATCH(walk_strip)
    (block.at(0, col), recurrence, forcing, cols_of(phases, col, width), cols_of(out, col, width));
  });
}

void CpuBackend::scan(Recurrence recurrence, MatrixView matrix) {
  for_each_strip(matrix.rows, matrix.cols, kNoiseStrip, [&](Index col, Index width) {
    HWY_DYNAMIC_DISPATCH(scan_strip)(recurrence, cols_of(matrix, col, width));
  });
}

}  // namespace gramscope::detail
#endif
