#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

namespace gramscope {

using Index = std::int64_t;

enum class ElementType { float64, float32, bfloat16, float16 };
enum class MemorySpace { host, device };

constexpr Index size_of(ElementType type) {
  if (type == ElementType::float64) return 8;
  return type == ElementType::float32 ? 4 : 2;
}

/// A row-major matrix that somebody else owns. Use it as `MatrixView` or `ConstMatrixView`.
template <class Void>
struct BasicMatrixView {
  Void* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;  ///< Elements from one row to the next; at least `cols`.
  ElementType type = ElementType::float64;
  MemorySpace space = MemorySpace::host;

  template <class T>
  auto* row(Index index) const {
    using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
    return static_cast<Element*>(data) + index * stride;
  }

  BasicMatrixView block(Index first_row, Index first_col, Index height, Index width) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    Byte* corner = static_cast<Byte*>(data) + (first_row * stride + first_col) * size_of(type);
    return {corner, height, width, stride, type, space};
  }

  /// A writable view converts to a read-only one, as a pointer does.
  template <class Other>
    requires(std::is_const_v<Other> && !std::is_const_v<Void>)
  operator BasicMatrixView<Other>() const {
    return {data, rows, cols, stride, type, space};
  }
};

using MatrixView = BasicMatrixView<void>;
using ConstMatrixView = BasicMatrixView<const void>;

/// Views `rows` × `cols` floats or doubles. A `stride` of 0 means that the rows are contiguous.
template <class T>
  requires std::same_as<const T, const float> || std::same_as<const T, const double>
auto view_of(T* data, Index rows, Index cols, Index stride = 0,
             MemorySpace space = MemorySpace::host) {
  using View = std::conditional_t<std::is_const_v<T>, ConstMatrixView, MatrixView>;
  const ElementType type = sizeof(T) == 8 ? ElementType::float64 : ElementType::float32;
  return View{data, rows, cols, stride == 0 ? cols : stride, type, space};
}

/// A row-major float64 matrix in host memory, as results hold them.
class Matrix {
 public:
  Matrix() = default;
  /// All zero.
  Matrix(Index rows, Index cols)
      : rows_(rows), cols_(cols), values_(static_cast<std::size_t>(rows * cols)) {}
  /// Takes over the entries, row after row. Any that are missing are zero.
  Matrix(Index rows, Index cols, std::vector<double> values)
      : rows_(rows), cols_(cols), values_(std::move(values)) {
    values_.resize(static_cast<std::size_t>(rows * cols));
  }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  double* data() { return values_.data(); }
  const double* data() const { return values_.data(); }
  double& operator()(Index row, Index col) { return data()[row * cols_ + col]; }
  const double& operator()(Index row, Index col) const { return data()[row * cols_ + col]; }
  MatrixView view() { return view_of(data(), rows_, cols_); }
  ConstMatrixView view() const { return view_of(data(), rows_, cols_); }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  std::vector<double> values_;
};

}  // namespace gramscope
