// Unit rows, whose products are cosines, and the map from cosines to kernel entries. Traffic of the
// map: 8 bytes read and one entry written for each entry.
#include <cmath>

#include "backend.cuh"
#include "math/activation_value.hpp"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

#define GRAMSCOPE_FORMULA __device__ inline

// clang-format off
template <class V> GRAMSCOPE_FORMULA V root(V x) { return std::sqrt(x); }
template <class V> GRAMSCOPE_FORMULA V magnitude(V x) { return std::fabs(x); }
template <class V> GRAMSCOPE_FORMULA V smaller(V x, V y) { return std::fmin(x, y); }
template <class V> GRAMSCOPE_FORMULA V larger(V x, V y) { return std::fmax(x, y); }
template <class V> GRAMSCOPE_FORMULA V with_sign_of(V x, V sign) { return std::copysign(x, sign); }
template <class V> GRAMSCOPE_FORMULA V arcsine(V x) { return std::asin(x); }
template <class V> GRAMSCOPE_FORMULA V exponential(V x) { return std::exp(x); }
template <class V> GRAMSCOPE_FORMULA V exp_minus_one(V x) { return std::expm1(x); }
template <class V> GRAMSCOPE_FORMULA V if_positive(V test, V yes, V no) { return test > 0 ? yes : no; }
// clang-format on

#include "math/kernel_entry-inl.hpp"

template <class T>
__device__ double half_squared_distance(const KernelTile& tile, Index row, double x_scale,
                                        Index other, double y_scale) {
  const T* x = static_cast<const T*>(tile.left.data) + row * tile.left.stride;
  const T* y = static_cast<const T*>(tile.right.data) + other * tile.right.stride;
  double sum = 0;
  for (Index at = 0; at < tile.left.cols; ++at) {
    const double difference = x[at] * x_scale - y[at] * y_scale;
    sum += difference * difference;
  }
  return sum / 2;
}

template <Family F>
__device__ double entry_from_data(const KernelFormula& formula, const KernelTile& tile, Index row,
                                  Index other, double cosine) {
  return entry_by_distance<F, double>(
      formula, tile, row, other, cosine, [&](double left, double right) {
        return tile.left.type == ElementType::float64
                   ? half_squared_distance<double>(tile, row, left, other, right)
                   : half_squared_distance<float>(tile, row, left, other, right);
      });
}

/// One thread an entry, over all tiles of a batch.
template <Family F, class V>
__global__ void __launch_bounds__(kBlockThreads, 2)
    map_kernel(KernelFormula formula, KernelTile tile, MatrixView out, unsigned rows_each) {
  const Index row = block_row() * blockDim.y + threadIdx.y;
  const Index col = thread_col();
  if (row >= out.rows || col >= out.cols) return;
  const unsigned item = static_cast<unsigned>(row) / rows_each;
  const Index other = item * out.cols + col;
  if (tile.symmetric && other > row) return;

  const double cosine =
      static_cast<const double*>(tile.cosines.data)[row * tile.cosines.stride + col];
  const auto pair =
      pair_from_cosine<V>(static_cast<V>(tile.left_norms[row]),
                          static_cast<V>(tile.right_norms[other]), static_cast<V>(cosine));
  const bool redo = doubt_about<F>(pair, tile.cosine_error, tile.tolerance) > 0 ||
                    (tile.symmetric && other == row);
  const double value =
      redo ? entry_from_data<F>(formula, tile, row, other, cosine) : kernel_entry<F>(formula, pair);
  const auto store = [&](Index at) {
    if (out.type == ElementType::float64) {
      static_cast<double*>(out.data)[at] = value;
    } else {
      static_cast<float*>(out.data)[at] = static_cast<float>(value);
    }
  };
  store(row * out.stride + col);
  if (tile.symmetric) store(other * out.stride + row - item * out.cols);
}

/// One warp a row. The second and third passes find the row in the cache.
template <class In, class Out>
__global__ void __launch_bounds__(kBlockThreads)
    unit_rows_kernel(Index rows, Index cols, Plane<const In> matrix, Plane<Out> unit,
                     double* norms) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  double largest = kShortestRow;
  for (Index col = threadIdx.x; col < cols; col += kWarp) {
    largest = larger<double>(largest, magnitude(matrix(row, col)));
  }
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    largest = larger(largest, __shfl_xor_sync(kAllLanes, largest, distance));
  }
  const double shrink = 1 / largest;
  double squares = 0;
  for (Index col = threadIdx.x; col < cols; col += kWarp) {
    squares += (matrix(row, col) * shrink) * (matrix(row, col) * shrink);
  }
  squares = warp_sum(squares);
  const double norm = squares < 0.5 ? 0 : largest * root(squares);
  const double scale = norm > 0 ? 1 / norm : 0;
  for (Index col = threadIdx.x; col < cols; col += kWarp) {
    unit(row, col) = Out(matrix(row, col) * scale);
  }
  if (threadIdx.x == 0) norms[row] = norm;
}

template <class T>
struct Activate {
  Activation sigma;
  Plane<const double> in;
  const double* norms;
  Plane<T> out;
  __device__ void operator()(Index row, Index col) const {
    out(row, col) = T(activation_value(sigma, norms[row] * in(row, col)));
  }
};

template <Family F>
void launch_map(cudaStream_t stream, const KernelFormula& formula, const KernelTile& tile,
                MatrixView out) {
  constexpr int kHeight = kBlockThreads / kWarp;
  launch(stream, tile.wide ? map_kernel<F, double> : map_kernel<F, float>,
         {ceil_div(out.cols, kWarp), ceil_div(out.rows, kHeight), kWarp, kHeight}, formula, tile,
         out, static_cast<unsigned>(out.rows / tile.batch));
}

}  // namespace

void CudaBackend::unit_rows(ConstMatrixView matrix, MatrixView unit, double* norms) {
  constexpr int kHeight = kBlockThreads / kWarp;
  with_wide_type(matrix.type, [&]<class In>(In) {
    with_type(unit.type, [&]<class Out>(Out) {
      launch(stream(), unit_rows_kernel<In, Out>,
             {ceil_div(matrix.rows, kHeight), 1, kWarp, kHeight}, matrix.rows, matrix.cols,
             plane_of<In>(matrix), plane_of<Out>(unit), norms);
    });
  });
}

void CudaBackend::kernel_map(const KernelFormula& formula, const KernelTile& tile, MatrixView out) {
  const ProfileRange range("kernel map");
  with_family(formula.family,
              [&]<class F>(F) { launch_map<F::value>(stream(), formula, tile, out); });
}

void CudaBackend::activate(const Activation& sigma, ConstMatrixView in, const double* norms,
                           MatrixView out) {
  with_type(out.type, [&]<class T>(T) {
    for_each_entry(stream(), out.rows, out.cols,
                   Activate<T>{sigma, plane_of<double>(in), norms, plane_of<T>(out)});
  });
}

}  // namespace gramscope::detail
