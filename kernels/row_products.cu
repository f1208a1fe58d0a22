// Entrywise products of float32 rows with float64 ones. They only move memory.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

template <class T>
struct KhatriRao {
  DeviceMatrix<const float> a;
  DeviceMatrix<const double> b;
  Index b_rows;
  DeviceMatrix<T> out;

  __device__ void operator()(Index row, Index col) const {
    out.store(row, col, a(row / b_rows, col) * b(row % b_rows, col));
  }
};

/// A warp for each row.
__global__ void __launch_bounds__(kBlockThreads)
    row_dots_kernel(DeviceMatrix<const float> a, DeviceMatrix<const double> b, Index rows,
                    Index cols, double* sums) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  double total = 0;
  for (Index col = threadIdx.x; col < cols; col += kWarp) total += a(row, col) * b(row, col);
  total = warp_sum(total);
  if (threadIdx.x == 0) sums[row] += total;
}

}  // namespace

void CudaBackend::khatri_rao(ConstMatrixView a, ConstMatrixView b, MatrixView out) {
  with_wide_type(out.type, [&]<class T>(T) {
    for_each_entry(stream(), out.rows, out.cols,
                   KhatriRao<T>{device_matrix<float>(a), device_matrix<double>(b), b.rows,
                                device_matrix<T>(out)});
  });
}

void CudaBackend::add_row_dots(ConstMatrixView a, ConstMatrixView b, double* sums) {
  launch(stream(), row_dots_kernel, {ceil_div(a.rows, kBlockWarps), 1, kWarp, kBlockWarps},
         device_matrix<float>(a), device_matrix<double>(b), a.rows, a.cols, sums);
}

}  // namespace gramscope::detail
