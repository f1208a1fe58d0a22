#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gramscope/kernel.hpp"
#include "gramscope/noise.hpp"
#include "gramscope/pca.hpp"

// The stages of the engine, for use alone. A matrix lies on the host or on the context's device.
// One on the device never passes through the host. Each throws `invalid_input` and `too_large`.
namespace gramscope {

/// A corner in the endless matrix of noise that a seed defines. A walk with the same seed, repeat
/// and law is driven by that matrix over √dims.
struct NoiseOptions {
  std::uint64_t seed = 0;
  Index repeat = 0;
  NoiseLaw law = NoiseLaw::gaussian;
  double degrees = 5;
  Index first_row = 0;  ///< A multiple of 4.
  Index first_col = 0;
};

/// Overwrites `out`, of any type, with noise of variance 1. Does not wait for a device matrix.
GRAMSCOPE_API void fill_noise(Context& context, MatrixView out, const NoiseOptions& options = {});

/// The defaults give a cumulative sum.
struct ScanOptions {
  double alpha = 0;
  double momentum = 0;
};

/// Replaces each column ξ by the x of `Walk`'s recurrence from rest, computed in float64. Does not
/// wait for a device matrix.
GRAMSCOPE_API void scan(Context& context, MatrixView matrix, const ScanOptions& options = {});

struct GramOptions {
  /// A centred sum cannot be done again where float32 proves too coarse, as `pca` does. So in
  /// `mixed` it multiplies in float64.
  Precision precision = Precision::mixed;
  /// Subtract each column's mean. Only then are rows prewhitened, which keeps the small eigenvalues
  /// of a trajectory.
  bool centred = true;
};

/// Each eigenvalue λ of a sum is within relative · λ + absolute of the exact one.
struct GramError {
  double relative = 0;
  double absolute = 0;
};

/// Sums X Xᵀ over panels: all the rows of X by some of its columns. The context must outlive it.
class GRAMSCOPE_API GramAccumulator {
 public:
  GramAccumulator(Context& context, Index rows, const GramOptions& options = {});
  GramAccumulator(GramAccumulator&&) noexcept;
  GramAccumulator& operator=(GramAccumulator&&) noexcept;
  ~GramAccumulator();

  /// A panel of any type and width, which later work on the stream may overwrite. Throws
  /// `invalid_input` for a value that is not finite, and the sum is then empty.
  void add(ConstMatrixView panel);
  /// Overwrites the rows × rows matrix `out` with the sum, returns the bound on its error there,
  /// and starts a new one. Waits. The bound of bfloat16 products is worked out on the host.
  GramError finish(MatrixView out);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Overwrites the output with the kernel of rows whose uncentred Gram matrix is given; only its
/// lower triangle is read. Waits. `kernel` is more exact for nearly parallel rows, as it has them.
GRAMSCOPE_API void kernel_map(Context& context, ConstMatrixView gram, const KernelOutput& output);

/// Overwrites the K rows of `vectors` with the leading unit eigenvectors of a positive semidefinite
/// matrix, of which only the lower triangle is read. Returns all its eigenvalues or K, descending.
/// Waits. Throws `failed` if the self-check of the residuals is off.
GRAMSCOPE_API std::vector<double> eigenpairs(Context& context, ConstMatrixView symmetric,
                                             MatrixView vectors,
                                             Spectrum spectrum = Spectrum::full);

}  // namespace gramscope
