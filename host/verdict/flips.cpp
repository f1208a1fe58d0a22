#include "verdict/flips.hpp"

#include <stdexcept>

namespace gramscope::detail {

RandomSigns::RandomSigns(Backend& backend, Index longest, std::uint64_t seed)
    : backend_(backend),
      random_(seed),
      ones_(longest),
      filled_(longest),
      signs_(backend, 1, capacity(longest), ElementType::float32) {
  const std::vector<float> ones(ones_, 1);
  backend.copy(view_of(ones.data(), 1, ones_), cols_of(signs_, 0, ones_));
}

ConstMatrixView RandomSigns::patterns(Index flips, Index length) {
  constexpr Index kDrawnAtOnce = Index{1} << 17;
  const Index first = ones_ - length, end = first + flips * length;
  if (first < 0 || end > signs_.cols) throw std::logic_error("too many flips for the random signs");
  for (std::vector<float> drawn; filled_ < end; filled_ += std::ssize(drawn)) {
    drawn.resize(std::min(kDrawnAtOnce, end - filled_));
    for (float& sign : drawn) sign = static_cast<float>(1 - 2 * static_cast<int>(random_() % 2));
    backend_.copy(view_of(drawn.data(), 1, std::ssize(drawn)),
                  cols_of(signs_, filled_, std::ssize(drawn)));
  }
  return view_of(signs_.row<float>(0) + first, flips, length, length, signs_.space);
}

LowerBand::LowerBand(Backend& backend, Index order, Lags lags, ElementType type)
    : backend_(backend), matrix_(Array::panel(backend, order, order, type)) {
  // Low blocks leave out more zeros, and tall ones multiply faster. A GPU has products to spare.
  constexpr Index kGpuRows = 1024, kTileRows = 48;
  const Index tallest =
      backend.traits().asynchronous
          ? kGpuRows
          : std::clamp(round_up(lags.longest / 6, kTileRows), kTileRows, 4 * kTileRows);
  for (Index row = 0; row < order; row += tallest) {
    const Index height = std::min(tallest, order - row);
    const Index col = std::max<Index>(0, row - lags.longest);
    blocks_.push_back({row, height, col, std::max<Index>(1, row + height - lags.shortest - col)});
  }
}

LowerBand::LowerBand(Backend& backend, ConstMatrixView square, Lags lags, ElementType type)
    : LowerBand(backend, square.rows, lags, type) {
  Matrix ranges(2, square.rows);
  for (Index i = 0; i < square.rows; ++i) {
    ranges(0, i) = static_cast<double>(std::max<Index>(0, i - lags.longest));
    ranges(1, i) = static_cast<double>(std::max<Index>(0, i - lags.shortest + 1));
  }
  const Array placed = upload(backend, ranges.view());
  backend.block_sums(square, {nullptr, nullptr, placed.row<double>(0), placed.row<double>(1)},
                     matrix_);
}

void LowerBand::multiply(ConstMatrixView vectors, const Block& block, MatrixView out) const {
  backend_.product(cols_of(vectors, block.col, block.width),
                   matrix_.block(block.row, block.col, block.height, block.width), {}, out);
}

void LowerBand::multiply(ConstMatrixView vectors, MatrixView out) const {
  for (const Block& block : blocks_)
    multiply(vectors, block, cols_of(out, block.row, block.height));
}

std::vector<double> LowerBand::quadratic_forms(ConstMatrixView signs, StopToken& stop) const {
  // On the CPU, the products of a batch stay in the cache until they are summed.
  const Index batch = std::min<Index>(signs.rows, backend_.traits().asynchronous ? 1024 : 512);
  const bool widens = matrix_.type != signs.type;
  const Array widened = widens ? Array(backend_, batch, signs.cols, matrix_.type) : Array();
  const Array images(backend_, batch, blocks_.front().height);
  const Array forms = Array::zeros(backend_, 1, signs.rows);
  for (Index first = 0; first < signs.rows; first += batch) {
    const ConstMatrixView some = rows_of(signs, first, std::min(batch, signs.rows - first));
    ConstMatrixView operand = some;
    if (widens) {
      backend_.axpby(1, some, 0, rows_of(widened, 0, some.rows));
      operand = rows_of(widened, 0, some.rows);
    }
    for (const Block& block : blocks_) {
      stop.check();
      const MatrixView out = images.block(0, 0, some.rows, block.height);
      multiply(operand, block, out);
      backend_.add_row_dots(cols_of(some, block.row, block.height), out, forms.values() + first);
    }
  }
  return download_values(backend_, forms);
}

}  // namespace gramscope::detail
