// The CUDA backend. Its methods are spread over files named as in host/cpu/.
#pragma once

#include <array>

#include "core/array.hpp"
#include "gramscope/context.hpp"
#include "libraries.cuh"

namespace gramscope::detail {

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const ContextOptions& options);
  ~CudaBackend() override;

  std::string name() const override { return name_; }
  MemorySpace space() const override { return MemorySpace::device; }
  void* native_stream() const override { return stream(); }
  bool has_bfloat16_products() const override { return has_bfloat16_; }
  Index free_memory() const override;
  Index ideal_panel_bytes() const override { return Index{1} << 30; }
  void enter() override;
  void leave() noexcept override;
  void* allocate(Index bytes) override;
  void release(void* memory, Index bytes) noexcept override;
  std::unique_ptr<Uploader> make_uploader(Index slot_bytes) override;
  void wait() override;
  void pace() override;

  void copy(ConstMatrixView from, MatrixView to) override;
  void peek(ConstMatrixView from, MatrixView to, const std::function<void()>& meanwhile) override;
  void zero(MatrixView matrix) override;
  void combine(double scale, ConstMatrixView from, double keep, MatrixView to) override;
  void transpose(ConstMatrixView from, MatrixView to) override;
  void symmetrize(MatrixView square, const double* scale, const double* shift) override;
  void noise(const NoiseBlock& block, MatrixView out) override;
  void walk(const Drive& drive, MatrixView phases, MatrixView out) override;
  void scan(Recurrence recurrence, MatrixView matrix) override;
  void column_moments(ConstMatrixView panel, MatrixView moments) override;
  void whiten(ConstMatrixView panel, const double* means, Whitening whitening,
              MatrixView out) override;
  void add_row_moments(ConstMatrixView matrix, MatrixView moments) override;
  void add_step_moments(ConstMatrixView panel, const double* rounding, MatrixView moments) override;
  void add_sketch(ConstMatrixView vector, Index first, std::uint64_t seed,
                  MatrixView sums) override;
  double sum(ConstMatrixView matrix) override;
  void product(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out) override;
  void gemm(double scale, ConstMatrixView a, Transpose op_a, ConstMatrixView b, Transpose op_b,
            double keep, MatrixView c) override;
  void unit_rows(ConstMatrixView matrix, MatrixView unit, double* norms) override;
  void kernel_map(const KernelFormula& formula, const KernelTile& tile, MatrixView out) override;
  void activate(const Activation& sigma, ConstMatrixView in, const double* norms,
                MatrixView out) override;
  std::vector<double> eigh(ConstMatrixView symmetric, MatrixView vectors,
                           const Poll& poll) override;
  Index eigh_bytes(Index order, Index vectors) override;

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
  SolverBytes solver_bytes(Index order, cusolverEigMode_t mode);
  void product_in_slices(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out);

  int device_;
  Allocator allocator_;
  bool adopts_device_;
  cudaStream_t stream_ = nullptr;
  int callers_device_ = 0;
  int depth_ = 0;
  std::string name_;
  bool has_bfloat16_ = false;
  bool has_memory_pools_ = false;
  std::unique_ptr<Resources> resources_;
  Array workspace_;
};

}  // namespace gramscope::detail
