// The CPU backend. Its methods are spread over files named as in kernels/.
#pragma once

#include "core/array.hpp"

namespace gramscope::detail {

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(int threads) : threads_(threads) {}
  ~CpuBackend() override { packed_ = {}; }

  std::string name() const override;
  MemorySpace space() const override { return MemorySpace::host; }
  void* native_stream() const override { return nullptr; }
  Traits traits() const override;
  Index free_memory() const override;
  Index ideal_panel_bytes() const override;
  std::unique_ptr<Backend> make_lane() const override { return std::make_unique<CpuBackend>(1); }
  void enter() override;
  void leave() noexcept override;
  void* allocate(Index bytes) override;
  void release(void* memory, Index bytes) noexcept override;
  std::shared_ptr<void> allocate_shared(Index bytes) override;
  std::unique_ptr<Uploader> make_uploader(Index slot_bytes) override;
  void wait() override {}
  void pace() override {}

  void copy(ConstMatrixView from, MatrixView to) override;
  void zero(MatrixView matrix) override;
  void combine(double scale, ConstMatrixView from, double keep, MatrixView to) override;
  void hadamard(ConstMatrixView from, MatrixView to) override;
  void transpose(ConstMatrixView from, MatrixView to) override;
  void symmetrize(MatrixView square, const double* scale, const double* shift) override;
  void noise(const NoiseBlock& block, MatrixView out) override;
  void walk(const Drive& drive, MatrixView phases, MatrixView out) override;
  void scan(Recurrence recurrence, MatrixView matrix) override;
  void column_moments(ConstMatrixView panel, MatrixView moments) override;
  void whiten(ConstMatrixView panel, const double* means, Whitening whitening, MatrixView out,
              const StepMoments& steps) override;
  void add_row_moments(ConstMatrixView matrix, MatrixView moments) override;
  void add_sketch(std::span<const Parameters> tensors, std::uint64_t seed,
                  MatrixView sums) override;
  double sum(ConstMatrixView matrix) override;
  void product(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out) override;
  bool visit_product(ConstMatrixView a, ConstMatrixView b, bool lower, const VisitBlock& visit,
                     const Poll& poll) override;
  void add_noise_gram(const NoiseBlock& block, Index cols, MatrixView panel, MatrixView gram,
                      MatrixView moments) override;
  void gemm(double scale, ConstMatrixView a, Transpose op_a, ConstMatrixView b, Transpose op_b,
            double keep, MatrixView c) override;
  void unit_rows(ConstMatrixView matrix, MatrixView unit, double* norms) override;
  void kernel_map(const KernelFormula& formula, const KernelTile& tile, MatrixView out) override;
  void activate(const Activation& sigma, ConstMatrixView in, const double* norms,
                MatrixView out) override;
  void inverse_cholesky(MatrixView gram) override;
  std::vector<double> eigh(ConstMatrixView symmetric, MatrixView vectors,
                           const Poll& poll) override;
  Index eigh_bytes(Index order, Index vectors, Index batch) override;

  /// Scratch for one product at a time.
  float* packing_space(Index words);

 private:
  void add_step_moments(ConstMatrixView panel, const double* rounding, MatrixView moments);

  int threads_;
  int depth_ = 0;
  int callers_threads_ = 0;
  Array packed_;  ///< The operands of products, kept until the call ends.
};

/// `add_row_moments` on the calling thread.
void add_moments_of_rows(ConstMatrixView rows, MatrixView moments);

/// The instruction set that Highway dispatches to.
std::string simd_target();

}  // namespace gramscope::detail
