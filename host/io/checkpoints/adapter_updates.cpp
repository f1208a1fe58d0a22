#include "io/checkpoints/adapter_updates.hpp"

#include <algorithm>

#include "backend/array.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "io/checkpoints/adapter_config.hpp"
#include "io/tensor.hpp"

namespace gramscope::detail {

AdapterUpdates::AdapterUpdates(std::unique_ptr<Source> stored, AdapterModules modules)
    : stored_(std::move(stored)), modules_(std::move(modules)) {
  training_log = stored_->training_log;
  opened_with = stored_->opened_with;
  for (const Update& update : modules_.updates) {
    starts_.push_back(starts_.back() + element_count(update.part.shape, stored_->name()));
    if (update.rank == 0) continue;
    products_[update.part.name] = &update;
    for (const std::string& alias : update.part.tied) products_[alias] = &update;
  }
}

Index AdapterUpdates::part_at(Index col) const {
  return std::ranges::upper_bound(starts_, col) - starts_.begin() - 1;
}

const Update* AdapterUpdates::product_named(const std::string& name) const {
  const auto found = products_.find(name);
  return found == products_.end() ? nullptr : found->second;
}

void AdapterUpdates::read_factor(const Factor& factor, Index row, Index first,
                                 MatrixView out) const {
  const Index rank = out.rows;
  if (!factor.transposed) {
    for (Index k = 0; k < rank; ++k)
      stored_->read(row, factor.col + k * factor.length + first, rows_of(out, k, 1));
    return;
  }
  with_wide_type(out.type, [&]<class T>(T) {
    std::vector<T> values(rank * out.cols);
    stored_->read(row, factor.col + first * rank, view_of(values.data(), 1, std::ssize(values)));
    const T* const from = values.data();
    for (Index k = 0; k < rank; ++k) {
      T* const to = out.row<T>(k);
      for (Index col = 0; col < out.cols; ++col) to[col] = from[col * rank + k];
    }
  });
}

template <class T>
void AdapterUpdates::read_update(const Update& update, Index row, Index first, Index count,
                                 double* out) const {
  const double scale = update.scales.empty() ? 1 : update.scales[row];
  if (update.rank == 0) {
    std::vector<T> values(count);
    stored_->read(row, update.left.col + first, view_of(values.data(), 1, count));
    std::ranges::transform(values, out, [&](T value) { return scale * value; });
    return;
  }
  // Entry (i, j) is s Σₖ leftₖᵢ rightₖⱼ. The wanted entries lie in `height` rows from `top` on.
  const Index rank = update.rank, width = update.right.length;
  const Index top = first / width, height = ceil_div(first + count, width) - top;
  std::vector<T> left(rank * height), right(rank * width);
  read_factor(update.left, row, top, view_of(left.data(), rank, height));
  read_factor(update.right, row, 0, view_of(right.data(), rank, width));
  for (Index i = 0, begin = first % width; i < height; ++i, begin = 0) {
    const Index length = std::min(width - begin, count);
    std::fill_n(out, length, 0.0);
    for (Index k = 0; k < rank; ++k) {
      const double weight = scale * left[k * height + i];
      const T* const from = &right[k * width + begin];
      for (Index j = 0; j < length; ++j) out[j] += weight * from[j];
    }
    out += length;
    count -= length;
  }
}

void AdapterUpdates::read(Index first_row, Index first_col, MatrixView out) const {
  const Index end_col = first_col + out.cols;
  for (Index row = 0; row < out.rows; ++row) {
    for (Index col = first_col, count = 0; col < end_col; col += count) {
      const Index part = part_at(col);
      count = std::min(end_col, starts_[part + 1]) - col;
      with_wide_type(stored_->type(), [&]<class T>(T) {
        read_update<T>(modules_.updates[part], first_row + row, col - starts_[part], count,
                       out.row<double>(row) + (col - first_col));
      });
    }
  }
}

std::string AdapterUpdates::locate(Index row, Index col) const {
  const Index part = part_at(col), element = col - starts_[part];
  const Update& update = modules_.updates[part];
  if (update.rank == 0) return stored_->locate(row, update.left.col + element);
  return fmt::format("{}: the factors of {}, at element {} of their product", row_name(row),
                     quote(update.part.name), element);
}

std::vector<std::string> AdapterUpdates::notes() const {
  std::vector<std::string> all = stored_->notes();
  const auto modules =
      std::ranges::count_if(modules_.updates, [](const Update& one) { return one.rank > 0; });
  all.push_back(fmt::format(
      "took LoRA's updates s·BA for {}{}; {} takes the stored factors", counted(modules, "module"),
      scale_is_stated() ? "" : ", with s = 1 since no file states it", option::adapter_factors()));
  return all;
}

std::vector<std::string> AdapterUpdates::warnings() const {
  std::vector<std::string> all = stored_->warnings();
  // One s for all columns changes only the unit.
  const bool have_one_rank = std::ranges::all_of(
      modules_.updates, [&](const Update& one) { return one.rank == modules_.updates[0].rank; });
  if (!scale_is_stated() && !have_one_rank) {
    all.push_back(
        fmt::format("without {}, the updates may weigh more or less among the tensors than they do "
                    "in the model",
                    kAdapterConfig));
  }
  return all;
}

std::vector<Part> AdapterUpdates::parts() const {
  std::vector<Part> all;
  all.reserve(modules_.updates.size());
  for (const Update& update : modules_.updates) all.push_back(update.part);
  return all;
}

std::vector<std::string> AdapterUpdates::files() const {
  std::vector<std::string> all = stored_->files();
  all.insert(all.end(), modules_.config_files.begin(), modules_.config_files.end());
  return all;
}

std::unique_ptr<Source> with_adapter_updates(std::unique_ptr<Source> stored,
                                             const RunOptions& options) {
  if (options.adapter_factors) return stored;
  AdapterModules modules = find_adapter_modules(*stored, options.group_by);
  if (modules.updates.empty()) return stored;
  return std::make_unique<AdapterUpdates>(std::move(stored), std::move(modules));
}

}  // namespace gramscope::detail
