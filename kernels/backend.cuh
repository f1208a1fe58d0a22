// The CUDA backend. Its methods are spread over files named as in host/cpu/.
#pragma once

#include <array>
#include <optional>

#include "core/array.hpp"
#include "device.cuh"
#include "gramscope/context.hpp"
#include "libraries.cuh"

namespace gramscope::detail {

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const ContextOptions& options);
  ~CudaBackend() override;

  std::string name() const override { return device_->name; }
  MemorySpace space() const override { return MemorySpace::device; }
  void* native_stream() const override { return stream(); }
  Traits traits() const override { return device_->traits; }
  Index free_memory() const override;
  Index ideal_panel_bytes() const override { return Index{1} << 30; }
  void enter() override;
  void leave() noexcept override;
  void* allocate(Index bytes) override;
  void release(void* memory, Index bytes) noexcept override;
  std::shared_ptr<void> allocate_shared(Index bytes) override;
  std::unique_ptr<Uploader> make_uploader(Index slot_bytes) override;
  void wait() override;
  void pace() override;

  void copy(ConstMatrixView from, MatrixView to) override;
  void peek(ConstMatrixView from, MatrixView to, const std::function<void()>& meanwhile) override;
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
  void add_noise_gram(const NoiseBlock& block, Index cols, MatrixView panel, MatrixView gram,
                      MatrixView moments) override;
  Index noise_panel_rows(Index rows, ElementType type) const override;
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

  cudaStream_t stream() const { return stream_; }

 private:
  /// For partial sums. It is held from the start, so that no panel loop allocates.
  static constexpr Index kWorkspaceBytes = Index{128} << 20;

  struct Resources {
    Stream own_stream;
    std::array<Event, 2> paces;
    Stream peeks;
    Event peekable;
    BorrowedLibraries libraries;
  };

  struct SolverBytes {
    std::size_t device = 0;
    std::size_t host = 0;
  };

  void open(std::optional<void*> callers_stream);
  void close() noexcept;
  cublasHandle_t blas() const { return resources_->libraries->blas; }
  /// Made on first use, since that takes long and the iterative solver does without.
  cusolverDnHandle_t solver();
  SolverBytes solver_bytes(Index order, Index batch, cusolverEigMode_t mode);
  void* allocate_own(Index bytes);
  void product_in_slices(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out);

  int ordinal_;
  const Device* device_ = nullptr;
  Allocator allocator_;
  bool adopts_device_;
  cudaStream_t stream_ = nullptr;
  std::optional<DeviceGuard> entered_;
  int depth_ = 0;
  std::unique_ptr<Resources> resources_;
  Array workspace_;
};

}  // namespace gramscope::detail
