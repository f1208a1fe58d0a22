#include "features/rows.hpp"

#include <cmath>

#include "core/cost_model.hpp"
#include "core/text.hpp"
#include "distributed/panel_plan.hpp"
#include "math/split_float16.hpp"

namespace gramscope::detail {
namespace {

/// Calls copy(position, row, count) for each run of consecutive rows in a selection.
template <class Copy>
void for_each_run_of(std::span<const Index> selection, const Copy& copy) {
  for (Index begin = 0, end = 1; begin < std::ssize(selection); begin = end++) {
    while (end < std::ssize(selection) && selection[end] == selection[end - 1] + 1) ++end;
    copy(begin, selection[begin], end - begin);
  }
}

/// Blocks of so few rows that a copy of one is small.
Tiling small_blocks(const Job& job, const DataShape& data, double row_bytes) {
  constexpr Index kMostEntries = Index{1} << 20;
  const PanelCost cost{0, row_bytes, std::max<Index>(kMostEntries / data.cols, 1)};
  return plan_panels(data, cost, job.hardware(), Cut::rows).tiling();
}

ElementType held_type(const DataShape& data, ElementType least) {
  const bool wide = least == ElementType::float64 || data.type == ElementType::float64;
  return wide ? ElementType::float64 : ElementType::float32;
}

Index unit_cols(Index cols, ElementType products) {
  return products == ElementType::float16 ? 6 * split_term_cols(cols) : cols;
}

}  // namespace

void check_has_data(const DataShape& data) {
  if (data.rows < 1 || data.cols < 1)
    reject("the data has no {}", data.rows < 1 ? "rows" : "columns");
}

double held_bytes(const DataShape& data, ElementType least, Index rows) {
  return bytes_of(rows, data.cols) / 8 * static_cast<double>(size_of(held_type(data, least)));
}

double load_seconds(const Hardware& hardware, const DataShape& data) {
  constexpr double kBytesForEachEntry = 60;
  return input_seconds(hardware, data) +
         memory_seconds(hardware.device, kBytesForEachEntry * data.entries());
}

Array load_rows(Job& job, Panels& panels, ElementType least, std::span<const Index> selection) {
  Backend& device = job.device();
  const DataShape whole = panels.shape();
  check_has_data(whole);
  const Index count = selection.empty() ? whole.rows : std::ssize(selection);
  job.budget.reserve(held_bytes(whole, least, count), "holding the data");
  Array rows(device, count, whole.cols, held_type(whole, least));
  const Tiling blocks = small_blocks(job, whole, 0);
  panels.for_each(blocks, [&](Region region, ConstMatrixView block) {
    job.progress.report(region.row, whole.rows);
    if (selection.empty()) return device.axpby(1, block, 0, rows_of(rows, region.row, region.rows));
    const auto first = std::ranges::lower_bound(selection, region.row);
    const auto last = std::ranges::lower_bound(selection, region.row + region.rows);
    for_each_run_of({first, last}, [&](Index position, Index row, Index run) {
      device.axpby(1, rows_of(block, row - region.row, run), 0,
                   rows_of(rows, first - selection.begin() + position, run));
    });
  });
  const Array moments = Array::zeros(device, 2, count);
  device.add_row_moments(rows, moments);
  if (!std::isfinite(device.sum(moments)))
    reject_non_finite(job.backends, job.progress, panels, blocks);
  return rows;
}

Normalization normalization_of(Backend& device, ConstMatrixView rows) {
  Normalization normalization{Array(device, kColumnMoments, rows.cols)};
  device.column_moments(rows, normalization.means);
  const double variance = device.sum(rows_of(normalization.means, kVariance, 1));
  if (variance > 0)
    normalization.scale = std::sqrt(static_cast<double>(rows.rows)) / std::sqrt(variance);
  return normalization;
}

Index buffer_height(const Job& job, ConstMatrixView rows, double row_bytes) {
  return small_blocks(job, {rows.rows, rows.cols}, row_bytes).height();
}

void normalize(Job& job, const Normalization& normalization, MatrixView rows) {
  Backend& device = job.device();
  const Index height =
      buffer_height(job, rows, static_cast<double>(rows.cols * size_of(rows.type)));
  const Array buffer(device, height, rows.cols, rows.type);
  for (Index row = 0; row < rows.rows; row += height) {
    const MatrixView block = rows_of(rows, row, std::min(height, rows.rows - row));
    const MatrixView result = rows_of(buffer, 0, block.rows);
    device.whiten(block, normalization.means.values(), {.scale = normalization.scale}, result, {});
    device.copy(result, block);
  }
}

Array gather_rows(Backend& device, ConstMatrixView rows, std::span<const Index> selection) {
  Array gathered(device, std::ssize(selection), rows.cols, rows.type);
  for_each_run_of(selection, [&](Index position, Index row, Index run) {
    device.copy(rows_of(rows, row, run), rows_of(gathered, position, run));
  });
  return gathered;
}

double UnitRows::bytes(Index rows, Index cols, ElementType products) {
  const Index each = padded_stride(unit_cols(cols, products), products) * size_of(products) + 8;
  return static_cast<double>(rows) * static_cast<double>(each);
}

ConstMatrixView UnitRows::left_operand(Index first, Index count) const {
  return unit.block(first, 0, count, unit.type == ElementType::float16 ? unit.cols / 2 : unit.cols);
}

ConstMatrixView UnitRows::right_operand(Index first, Index count) const {
  const Index cols = left_operand(first, count).cols;
  return unit.block(first, unit.cols - cols, count, cols);
}

UnitRows::UnitRows(Backend& device, MemoryBudget& budget, ConstMatrixView rows,
                   ElementType products)
    : data(rows) {
  constexpr double kLongestRow = 1e75;
  budget.reserve(bytes(rows.rows, rows.cols, products),
                 "holding the data and a copy scaled to unit rows");
  unit = Array::panel(device, rows.rows, unit_cols(rows.cols, products), products);
  norms = Array(device, 1, rows.rows);
  device.unit_rows(rows, unit, norms.values());
  for (const double norm : download_values(device, norms)) {
    if (norm > kLongestRow) {
      reject("a row has length {:.3g}, but the limit is {:g}; rescale the data", norm, kLongestRow);
    }
    finite = finite && !std::isnan(norm);
    if (norm > 0) shortest = std::min(shortest, norm);
    longest = std::max(longest, norm);
    mean_square += norm * norm / static_cast<double>(rows.rows);
  }
}

}  // namespace gramscope::detail
