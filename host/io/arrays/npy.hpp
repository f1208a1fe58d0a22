// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <optional>
#include <string_view>

#include "io/output_file.hpp"
#include "io/tensor.hpp"

namespace gramscope::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  std::string descr;  ///< Such as "<f4".
  bool fortran_order = false;
  Shape shape;
  Index data_offset = 0;

  /// Nothing for a type that is not a real number.
  std::optional<Scalar> scalar() const;
};

inline bool is_npy(const Bytes& bytes) { return bytes.head(std::ssize(kNpyMagic)) == kNpyMagic; }

NpyHeader read_npy_header(const Bytes& bytes);

/// Throws `invalid_input` unless it is a whole array of real numbers.
Tensor read_npy(const SharedBytes& bytes);

/// Writes a C-order array whose blocks may come in any order.
class NpyWriter {
 public:
  /// `descr` is such as "<f4", and `shape` has up to four axes. Rows run over all but the last of
  /// several.
  NpyWriter(const std::filesystem::path& path, const std::string& descr, const Shape& shape);
  /// `block` is on the host, and its elements have the size of the file's.
  void write(Index first_row, Index first_col, ConstMatrixView block);
  void finish() { file_.finish(); }

 private:
  OutputFile file_;
  Index cols_;
  Index data_offset_;
};

inline std::string npy_descr(ElementType type) {
  return type == ElementType::float64 ? "<f8" : "<f4";
}

void write_npy(const std::filesystem::path& path, ConstMatrixView matrix);
void write_npy(const std::filesystem::path& path, const std::vector<double>& vector);
void write_npy(const std::filesystem::path& path, const std::vector<Index>& vector);

}  // namespace gramscope::detail
