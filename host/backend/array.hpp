// Matrices that a backend owns, and small helpers for views.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backend/backend.hpp"

namespace gramscope::detail {

/// A stride that aligns every row to a cache line and is an odd number of them, so that rows
/// spread over the cache's sets.
constexpr Index padded_stride(Index cols, ElementType type) {
  const Index line = 64 / size_of(type);
  return (ceil_div(cols, line) | 1) * line;
}

/// An uninitialised matrix in a backend's memory. It is its own view.
class Array : public MatrixView {
 public:
  Array() = default;
  Array(Runtime& runtime, Index height, Index width, ElementType element = ElementType::float64,
        Index row_stride = 0)
      : MatrixView{nullptr, height, width, std::max(width, row_stride), element, runtime.space()},
        runtime_(&runtime),
        bytes_(std::max<Index>(height * stride, 1) * size_of(element)) {
    data = runtime.allocate(bytes_);
  }
  Array(Backend& backend, Index height, Index width, ElementType element = ElementType::float64,
        Index row_stride = 0)
      : Array(backend.runtime(), height, width, element, row_stride) {}
  Array(Array&& other) noexcept { *this = std::move(other); }
  Array& operator=(Array&& other) noexcept {
    std::swap<MatrixView>(*this, other);
    std::swap(runtime_, other.runtime_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Array() {
    if (runtime_ != nullptr) runtime_->release(data, bytes_);
  }

  static Array zeros(Backend& backend, Index height, Index width) {
    Array array(backend, height, width);
    backend.zero(array);
    return array;
  }
  static Array panel(Backend& backend, Index height, Index width, ElementType element) {
    return {backend, height, width, element, padded_stride(width, element)};
  }

  double* values() const { return static_cast<double*>(data); }

 private:
  Runtime* runtime_ = nullptr;
  Index bytes_ = 0;
};

template <class Void>
BasicMatrixView<Void> rows_of(const BasicMatrixView<Void>& view, Index first, Index count) {
  return view.block(first, 0, count, view.cols);
}

template <class Void>
BasicMatrixView<Void> cols_of(const BasicMatrixView<Void>& view, Index first, Index count) {
  return view.block(0, first, view.rows, count);
}

/// The diagonal as one column.
template <class Void>
BasicMatrixView<Void> diagonal_of(const BasicMatrixView<Void>& square) {
  return {square.data, square.rows, 1, square.stride + 1, square.type, square.space};
}

inline Array upload(Backend& backend, ConstMatrixView host) {
  Array array(backend, host.rows, host.cols, host.type);
  backend.copy(host, array);
  return array;
}

inline Array upload(Backend& backend, const std::vector<double>& vector) {
  return upload(backend, view_of(vector.data(), 1, std::ssize(vector)));
}

inline Matrix download(Backend& backend, ConstMatrixView view) {
  Matrix matrix(view.rows, view.cols);
  backend.copy(view, matrix.view());
  return matrix;
}

/// Several matrices for one wait.
template <class... Views>
std::array<Matrix, sizeof...(Views)> download_all(Backend& backend, const Views&... views) {
  std::array matrices{Matrix(views.rows, views.cols)...};
  auto next = matrices.begin();
  const std::array copies{Copy{views, (next++)->view()}...};
  backend.runtime().copy_all(copies);
  return matrices;
}

inline std::vector<double> download_values(Backend& backend, ConstMatrixView view) {
  std::vector<double> values(view.rows * view.cols);
  backend.copy(view, view_of(values.data(), view.rows, view.cols));
  return values;
}

constexpr bool is_wide(ElementType type) { return size_of(type) >= 4; }

/// Calls `body` with a value of the C++ type that `type` names, which must be float32 or float64.
template <class Body>
decltype(auto) with_wide_type(ElementType type, Body&& body) {
  if (!is_wide(type))
    throw Error(ErrorKind::invalid_input, "this matrix must be float32 or float64");
  if (type == ElementType::float64) return body(double{});
  return body(float{});
}

/// The same, or bfloat16: the types that every backend multiplies.
template <class Body>
decltype(auto) with_type(ElementType type, Body&& body) {
  if (type == ElementType::bfloat16) return body(Bfloat16{});
  return with_wide_type(type, body);
}

/// The same, or float16.
template <class Body>
decltype(auto) with_any_type(ElementType type, Body&& body) {
  if (type == ElementType::float16) return body(Float16{});
  return with_type(type, body);
}

}  // namespace gramscope::detail
