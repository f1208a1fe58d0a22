// A matrix of any size, brought to the device one block after another.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/backends.hpp"
#include "core/hardware.hpp"
#include "core/log.hpp"
#include "core/progress.hpp"
#include "gramscope/source.hpp"

namespace gramscope::detail {

struct Region {
  Index row = 0;
  Index col = 0;
  Index rows = 0;
  Index cols = 0;

  bool operator==(const Region&) const = default;
};

/// A region cut into panels of whole columns, or into blocks of whole rows.
class Tiling {
 public:
  static Tiling by_columns(Region whole, Index width) { return {whole, whole.rows, width}; }
  static Tiling by_rows(Region whole, Index height) { return {whole, height, whole.cols}; }

  Region whole() const { return whole_; }
  Index height() const { return height_; }
  Index width() const { return width_; }
  Index count() const { return ceil_div(whole_.rows, height_) * ceil_div(whole_.cols, width_); }
  Region operator[](Index index) const {
    const Index row = height_ < whole_.rows ? index * height_ : 0;
    const Index col = height_ < whole_.rows ? 0 : index * width_;
    return {whole_.row + row, whole_.col + col, std::min(height_, whole_.rows - row),
            std::min(width_, whole_.cols - col)};
  }

 private:
  Tiling(Region whole, Index height, Index width)
      : whole_(whole), height_(std::min(height, whole.rows)), width_(std::min(width, whole.cols)) {}

  Region whole_;
  Index height_;
  Index width_;
};

/// Takes a float32 or float64 panel on the device, which is valid until it returns.
using Visit = std::function<void(Region, ConstMatrixView)>;

class Panels {
 public:
  virtual ~Panels() = default;

  virtual DataShape shape() const = 0;
  Region whole() const { return {0, 0, shape().rows, shape().cols}; }
  /// As stored; `load` widens 16-bit types.
  ElementType type() const { return shape().type; }

  /// Takes the memory for panels of this size.
  virtual void reserve(const Tiling& tiling) = 0;
  /// A float32 or float64 panel on the device, no larger than was reserved and valid until the next
  /// call. Reading starts meanwhile on `next`, unless that is empty.
  virtual ConstMatrixView load(Region region, Region next) = 0;
  /// Reserves and loads, for a loop that is no long job.
  void for_each(const Tiling& tiling, const Visit& visit);

  virtual std::string locate(Index row, Index col) const;
  /// As `Source::check_unchanged`.
  virtual void check_unchanged() const {}
  /// For any thread of the host, where the data is resident or seekable. Returns the panel, in
  /// `scratch` unless it is in memory already.
  virtual ConstMatrixView fetch(Region /*region*/, MatrixView scratch) const { return scratch; }
};

/// None where the rows have only numbers.
std::vector<std::string> row_names_of(const Source& source);

DataShape shape_of(const Source& source);
DataShape shape_of(ConstMatrixView matrix);

/// Reads the next panel on other threads while the current one is in use. Logs the source's notes
/// and warnings.
std::unique_ptr<Panels> panels_of(const Backends& backends, const Source& source, Log& log);
/// Makes no copy of a float32 or float64 matrix that lies on the device.
std::unique_ptr<Panels> panels_of(const Backends& backends, ConstMatrixView matrix);

/// The device memory that those two take for each entry of a panel, or that generating it does.
Index panel_entry_bytes(const DataShape& data, const Hardware& hardware);

/// A matrix as a source.
class MatrixSource : public Source {
 public:
  explicit MatrixSource(ConstMatrixView matrix) : matrix_(matrix) {}
  Index rows() const override { return matrix_.rows; }
  Index cols() const override { return matrix_.cols; }
  ElementType type() const override { return matrix_.type; }
  /// Only for a matrix on the host.
  void read(Index first_row, Index first_col, MatrixView out) const override;

 private:
  ConstMatrixView matrix_;
};

/// Throws `invalid_input` that names the first row, within `tiling`, with a NaN or an infinity. For
/// use once a sum has come out as one, since it reads everything again.
[[noreturn]] void reject_non_finite(const Backends& backends, ProgressMeter& progress,
                                    Panels& panels, const Tiling& tiling);

}  // namespace gramscope::detail
