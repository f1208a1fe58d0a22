// Band to tridiagonal form by bulge chasing. LAPACK's dsytrd_sb2st does the same
// through three BLAS calls for each small block, and takes several times as long.
#include "cpu/band.hpp"

#include <omp.h>

#include <atomic>
#include <cmath>
#include <span>
#include <thread>

#include "backend/array.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/band.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<double, 8>;
using Doubles = hn::Vec<Tag>;
constexpr Index kWidth = Band::kWidth;
constexpr Index kLanes = hn::MaxLanes(Tag());
constexpr Index kStride = Band::kColumn - 1;

HWY_INLINE Doubles load(const double* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Doubles value, double* to) { hn::StoreU(value, Tag(), to); }
HWY_INLINE Doubles splat(double value) { return hn::Set(Tag(), value); }
HWY_INLINE double total(Doubles value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

HWY_INLINE double dot(const double* left, const double* right) {
  Doubles even = splat(0);
  Doubles odd = splat(0);
  for (Index at = 0; at < kWidth; at += 2 * kLanes) {
    even = hn::MulAdd(load(left + at), load(right + at), even);
    odd = hn::MulAdd(load(left + at + kLanes), load(right + at + kLanes), odd);
  }
  return total(even + odd);
}

HWY_INLINE void add_multiple(double factor, const double* from, double* to) {
  for (Index at = 0; at < kWidth; at += kLanes) {
    store(hn::MulAdd(splat(factor), load(from + at), load(to + at)), to + at);
  }
}

/// Finds the reflector that clears all of `column` but its first entry, and clears it.
HWY_INLINE void eliminate(double* column, Reflector& reflector) {
  constexpr double kNegligible = 1e-280;  // Squares below this have lost digits to underflow.
  const double head = column[0];
  const double squares = dot(column, column);
  const bool vanishes = squares < kNegligible;
  const double beta = vanishes ? head : -std::copysign(std::sqrt(squares), head);
  const Doubles scale = splat(vanishes ? 0 : 1 / (head - beta));
  for (Index at = 0; at < kWidth; at += kLanes) {
    store(load(column + at) * scale, reflector.v + at);
    store(splat(0), column + at);
  }
  reflector.v[0] = 1;
  reflector.tau = vanishes ? 0 : (beta - head) / beta;
  column[0] = beta;
}

/// D ← H D H on the lower triangle of a diagonal block. A load that starts above the diagonal
/// finds the zeros that end the previous column.
HWY_INLINE void reflect_both_sides(double* block, const Reflector& reflector) {
  const double* v = reflector.v;
  HWY_ALIGN double w[kWidth] = {};
  HWY_ALIGN double mirrored[kWidth];
#pragma GCC unroll 32
  for (Index col = 0; col < kWidth; ++col) {
    const double* column = block + col * kStride;
    Doubles sum = splat(0);
    for (Index at = col / kLanes * kLanes; at < kWidth; at += kLanes) {
      const Doubles entries = load(column + at);
      store(hn::MulAdd(entries, splat(v[col]), load(w + at)), w + at);
      sum = hn::MulAdd(entries, load(v + at), sum);
    }
    mirrored[col] = total(sum) - column[col] * v[col];
  }
  for (Index at = 0; at < kWidth; ++at) w[at] = reflector.tau * (w[at] + mirrored[at]);
  add_multiple(-0.5 * reflector.tau * dot(w, v), v, w);
#pragma GCC unroll 32
  for (Index col = 0; col < kWidth; ++col) {
    double* column = block + col * kStride;
    const Doubles v_col = splat(v[col]);
    const Doubles w_col = splat(w[col]);
    for (Index at = col / kLanes * kLanes; at < kWidth; at += kLanes) {
      Doubles change = hn::MulAdd(load(w + at), v_col, load(v + at) * w_col);
      if (at < col) change = hn::IfThenZeroElse(hn::FirstN(Tag(), col - at), change);
      store(load(column + at) - change, column + at);
    }
  }
}

/// B ← H' B H on the block below a diagonal one, where H' clears the first column of B H.
HWY_INLINE void pass_bulge_down(double* block, const Reflector& right, Reflector& left) {
  HWY_ALIGN double w[kWidth] = {};
  for (Index col = 0; col < kWidth; ++col) {
    add_multiple(right.tau * right.v[col], block + col * kStride, w);
  }
  add_multiple(-1, w, block);
  eliminate(block, left);
  const double overlap = dot(left.v, w);
  double weights[kWidth];
  for (Index col = 1; col < kWidth; ++col) {
    weights[col] = left.tau * (dot(left.v, block + col * kStride) - overlap * right.v[col]);
  }
  for (Index col = 1; col < kWidth; ++col) {
    double* column = block + col * kStride;
    const Doubles along_w = splat(right.v[col]);
    const Doubles along_v = splat(weights[col]);
    for (Index at = 0; at < kWidth; at += kLanes) {
      const Doubles entries = hn::NegMulAdd(along_w, load(w + at), load(column + at));
      store(hn::NegMulAdd(along_v, load(left.v + at), entries), column + at);
    }
  }
}

/// Some steps of the sweep that clears one column and chases the bulge off the end, where zeros
/// make every block whole. `carried` passes from one step to the next.
void sweep(Band& band, Index col, Index first_step, Index end_step, Reflector& carried) {
  if (first_step == 0) eliminate(&band(col + 1, col), carried);
  Reflector reflectors[2] = {carried};
  Index now = 0;
  for (Index step = first_step; step < end_step; ++step, now = 1 - now) {
    const Index first = col + 1 + step * kWidth;
    reflect_both_sides(&band(first, first), reflectors[now]);
    pass_bulge_down(&band(first + kWidth, first), reflectors[now], reflectors[1 - now]);
  }
  carried = reflectors[now];
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(sweep);

namespace {

constexpr Index kSweepsAtOnce = 128;
/// A thread with fewer steps of each sweep would mostly wait.
constexpr Index kFewestSteps = 10;

struct Sweep {
  Reflector carried;
  std::atomic<Index> steps_done = 0;

  void wait_for(Index steps) const {
    for (int spins = 0; steps_done.load(std::memory_order_acquire) < steps; ++spins) {
      if (spins > 2000) std::this_thread::yield();
    }
  }
};

Index steps_from(const Band& band, Index col) {
  return ceil_div(band.order() - col - 1, Band::kWidth);
}

/// Each thread keeps one stretch of the band in its cache, and hands every sweep on to the next. A
/// step may start once the sweep before is two steps further.
void run_stretch(Band& band, Index first_col, std::span<Sweep> sweeps, Index thread,
                 Index threads) {
  const Index most = steps_from(band, first_col);
  for (Index at = 0; at < std::ssize(sweeps); ++at) {
    const Index col = first_col + at;
    const Index begin = most * thread / threads;
    const Index end = std::min(most * (thread + 1) / threads, steps_from(band, col));
    const auto run = [&](Index from, Index to) {
      if (from >= to) return;
      if (at > 0) sweeps[at - 1].wait_for(std::min(to + 1, steps_from(band, col - 1)));
      HWY_DYNAMIC_DISPATCH(sweep)(band, col, from, to, sweeps[at].carried);
      sweeps[at].steps_done.store(to, std::memory_order_release);
    };
    sweeps[at].wait_for(std::min(begin, end));
    // Only the first step is waited for, and only the last waits for another thread.
    run(begin, std::min(begin + 1, end));
    run(begin + 1, end - 1);
    run(std::max(begin + 1, end - 1), end);
  }
}

}  // namespace

void tridiagonalize(Band& band, const ProgressCallback& poll) {
  for (Index col = 0; col + 2 < band.order(); col += kSweepsAtOnce) {
    const double left = 1 - static_cast<double>(col) / static_cast<double>(band.order());
    poll(1 - left * left);
    std::vector<Sweep> sweeps(std::min(kSweepsAtOnce, band.order() - 2 - col));
    const Index threads = std::clamp<Index>(steps_from(band, col) / kFewestSteps, 1,
                                            std::min(omp_get_max_threads(), omp_get_num_procs()));
#pragma omp parallel num_threads(threads)
    run_stretch(band, col, sweeps, omp_get_thread_num(), omp_get_num_threads());
  }
}

}  // namespace gramscope::detail
#endif
