#include "io/checkpoints/source.hpp"

#include <algorithm>
#include <cmath>

#include "backend/array.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "io/checkpoints/checkpoint.hpp"
#include "io/checkpoints/grouping.hpp"
#include "io/checkpoints/tensor_selection.hpp"
#include "io/checkpoints/unread_formats.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

/// Where one checkpoint keeps one part. There can be millions, so it leaves out the shape.
struct Slot {
  SharedBytes bytes;
  Index offset = 0;
  Scalar scalar;
  std::shared_ptr<const Shape> strides;

  explicit Slot(const Tensor& tensor)
      : bytes(tensor.bytes),
        offset(tensor.offset),
        scalar(tensor.scalar),
        strides(tensor.strides.empty() ? nullptr : std::make_shared<Shape>(tensor.strides)) {}
  Tensor with_shape(const Shape& shape) const {
    return {bytes, offset, scalar, shape, strides ? *strides : Shape()};
  }
};

class Checkpoints : public Source {
 public:
  Checkpoints(std::string name, CheckpointSeries series, const RunOptions& options,
              const std::function<Weights(const Checkpoint&)>& load)
      : name_(std::move(name)), notes_(std::move(series.notes)) {
    TensorSelection selection(options);
    for (const Checkpoint& checkpoint : series.checkpoints) {
      std::optional<Weights> weights = load ? load(checkpoint) : read_or_skip(checkpoint, options);
      if (!weights) continue;
      weights->chosen = weights->chosen || checkpoint.chosen;
      paths_.push_back(checkpoint.place);
      if (series.has_steps) steps_.push_back(checkpoint.step);
      const TensorsByName tensors =
          selection.select(checkpoint.place.string(), std::move(*weights));
      if (slots_.empty()) lay_out(tensors, options.group_by);
      add_row(tensors);
    }
    if (rows() < std::min<Index>(2, std::ssize(series.checkpoints)))
      reject("PCA needs at least two checkpoints, but {} has {}", name_, rows());
    std::ranges::copy(selection.finish(), std::back_inserter(notes_));
    drop_tied_copies();
    for (const auto& [alias, part] : aliases_) {
      notes_.push_back(fmt::format("{} is tied to {}, and counts once", quote(alias), quote(part)));
      if (const auto twin = std::ranges::find(parts_, part, &Part::name); twin != parts_.end())
        twin->tied.push_back(alias);
    }
    if (std::ranges::any_of(
            parts_, [](const Part& part) { return part.name.find("lora_") != std::string::npos; }))
      notes_.emplace_back(
          "these are LoRA's factors A and B, so the analysis is of the factors and not of their "
          "product BA");
    for (const Part& part : parts_)
      starts_.push_back(starts_.back() + element_count(part.shape, name_));
    if (cols() == 0) reject("{} has no floating-point weights to analyse", paths_[0].string());
  }

  Index rows() const final { return std::ssize(slots_); }
  Index cols() const final { return starts_.back(); }
  ElementType type() const override { return type_; }
  std::string name() const override { return name_; }
  std::vector<std::string> notes() const override { return notes_; }
  std::vector<std::string> warnings() const override { return warnings_; }
  std::vector<Index> steps() const override { return steps_; }
  std::vector<Part> parts() const override { return parts_; }

  bool seeks_quickly() const override {
    return std::ranges::all_of(slots_, [](const std::vector<Slot>& row) {
      return std::ranges::all_of(
          row, [](const Slot& slot) { return !slot.strides && slot.bytes->seeks_quickly(); });
    });
  }

  std::vector<std::string> files() const override {
    std::set<std::string> names;
    for (const std::vector<Slot>& row : slots_) {
      // A member of an archive is named ARCHIVE:MEMBER.
      for (std::string file; const Slot& slot : row) {
        const std::string& name = slot.bytes->name();
        if (name == file || name.starts_with(file + ":")) continue;
        names.insert(file = split_key(name).first);
      }
    }
    return {names.begin(), names.end()};
  }

  std::string row_name(Index row) const override { return paths_[row].filename(); }

  void check_unchanged() const override {
    for (const std::vector<Slot>& row : slots_) {
      for (const Bytes* checked = nullptr; const Slot& slot : row) {
        if (std::exchange(checked, slot.bytes.get()) != slot.bytes.get())
          slot.bytes->check_unchanged();
      }
    }
  }

  void read(Index first_row, Index first_col, MatrixView out) const override {
    const Index end_col = first_col + out.cols;
    for (Index row = 0; row < out.rows; ++row) {
      for (Index part = part_at(first_col), col = first_col; col < end_col; ++part) {
        const Index count = std::min(end_col, starts_[part + 1]) - col;
        if (count > 0)
          tensor(first_row + row, part)
              .read(col - starts_[part], out.block(row, col - first_col, 1, count));
        col += count;
      }
    }
  }

  std::string locate(Index row, Index col) const override {
    const Index part = part_at(col);
    std::string text = fmt::format("{}: tensor {}, element {}", slots_[row][part].bytes->name(),
                                   quote(parts_[part].name), col - starts_[part]);
    if (row == 0) return text;
    const Index last = steps_.empty() ? row - 1 : steps_[row - 1];
    return text + fmt::format("; the last good checkpoint is {}", row_name(row - 1)) +
           (steps_.empty() ? ""
                           : fmt::format(", at step {}, so use {}", last,
                                         option::range(fmt::format(":{}", last))));
  }

 private:
  Index part_at(Index col) const {
    return std::ranges::upper_bound(starts_, col) - starts_.begin() - 1;
  }
  Tensor tensor(Index row, Index part) const {
    return slots_[row][part].with_shape(parts_[part].shape);
  }

  std::optional<Weights> read_or_skip(const Checkpoint& checkpoint, const RunOptions& options) {
    reject_unread_format(checkpoint.file);
    try {
      if (!checkpoint.problem.empty()) reject("{}", checkpoint.problem);
      return read_checkpoint(checkpoint.file, checkpoint.chosen ? "" : options.weights);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid_input) throw;
      if (!options.skip_damaged)
        reject("{}; if it is half-written, {} leaves it out", error.what(), option::skip_damaged());
      warnings_.push_back(
          fmt::format("skipped {}: {}", checkpoint.place.filename().string(), error.what()));
      return std::nullopt;
    }
  }

  /// The first checkpoint names the parts. Of the names of one view, the input embedding's is kept.
  void lay_out(const TensorsByName& tensors, Grouping grouping) {
    std::vector<std::string> names;
    for (const auto& entry : tensors) names.push_back(entry.first);
    std::ranges::stable_partition(
        names, [](const std::string& name) { return !name.starts_with("lm_head."); });
    std::map<std::pair<const Bytes*, Index>, std::vector<std::string>> names_at;
    for (const std::string& name : names) {
      const Tensor& tensor = tensors.at(name);
      std::vector<std::string>& earlier = names_at[{tensor.bytes.get(), tensor.offset}];
      const auto twin = std::ranges::find_if(earlier, [&](const std::string& other) {
        return is_same_view(tensor, tensors.at(other));
      });
      if (twin != earlier.end()) {
        aliases_[name] = *twin;
      } else {
        earlier.push_back(name);
        parts_.push_back({name, tensor.shape, group_of(name, tensor.shape, grouping)});
      }
    }
    std::ranges::sort(parts_, [](const Part& left, const Part& right) {
      return left.group == right.group ? NaturalOrder()(left.name, right.name)
                                       : NaturalOrder()(left.group, right.group);
    });
  }

  /// Under its own name, or one that is tied to it.
  const Tensor& find_part(const TensorsByName& tensors, const Part& part) const {
    auto found = tensors.find(part.name);
    for (const auto& [alias, name] : aliases_) {
      if (found == tensors.end() && name == part.name) found = tensors.find(alias);
    }
    if (found == tensors.end()) refuse_mismatch(part.name, "is missing, but is in");
    if (found->second.shape != part.shape) {
      refuse_mismatch(part.name, fmt::format("is {}, but {} in", format_shape(found->second.shape),
                                             format_shape(part.shape)));
    }
    return found->second;
  }

  [[noreturn]] void refuse_mismatch(const std::string& tensor,
                                    const std::string& difference) const {
    reject("{}: tensor {} {} {}; leave it out with {}", paths_.back().string(), quote(tensor),
           difference, paths_.front().string(), option::exclude(printable(tensor)));
  }

  void add_row(const TensorsByName& tensors) {
    std::vector<Slot>& row = slots_.emplace_back();
    row.reserve(parts_.size());
    std::set<std::string_view> known;
    for (const Part& part : parts_) {
      if (row.emplace_back(find_part(tensors, part)).scalar.size == 8) type_ = ElementType::float64;
      known.insert(part.name);
    }
    for (const auto& entry : tensors) {
      if (known.contains(entry.first)) continue;
      const auto alias = aliases_.find(entry.first);
      const auto twin = std::ranges::find_if(parts_, [&](const Part& part) {
        if (part.shape != entry.second.shape) return false;
        const Tensor& other = find_part(tensors, part);
        return is_same_view(entry.second, other) ||
               (alias != aliases_.end() && alias->second == part.name &&
                have_equal_values(entry.second, other));
      });
      if (twin == parts_.end())
        refuse_mismatch(entry.first, alias == aliases_.end()
                                         ? "is not in"
                                         : "has values of its own, but is tied in");
      aliases_.emplace(entry.first, twin->name);
    }
  }

  /// Copying to the CPU, or saving as .npz, turns tied weights into equal ones. Two matrices that
  /// both move and yet stay equal are such a pair.
  void drop_tied_copies() {
    const Index last = rows() - 1;
    std::map<std::pair<Shape, std::vector<double>>, Index> first_with_start;
    std::vector<Index> copies;
    for (Index part = 0; part < std::ssize(parts_); ++part) {
      const Tensor end = tensor(last, part);
      if (end.shape.size() < 2 || end.count() < 16) continue;
      std::vector<double> start(16);
      end.read(0, view_of(start.data(), 1, 16));
      end.bytes->release_buffers();
      if (std::ranges::any_of(start, [](double value) { return std::isnan(value); })) continue;
      const Index twin = first_with_start.emplace(std::pair(end.shape, start), part).first->second;
      const auto equal_in = [&](Index row) {
        return have_equal_values(tensor(row, part), tensor(row, twin));
      };
      if (twin != part && equal_in(last) && equal_in(last / 2) && equal_in(0) &&
          !have_equal_values(end, tensor(0, part))) {
        const bool head =
            parts_[twin].name.starts_with("lm_head.") && std::ranges::count(copies, twin) == 0;
        aliases_[parts_[head ? twin : part].name] = parts_[head ? part : twin].name;
        copies.push_back(head ? twin : part);
      }
    }
    std::ranges::sort(copies, std::greater());
    for (const Index part : copies) {
      parts_.erase(parts_.begin() + part);
      for (std::vector<Slot>& row : slots_) row.erase(row.begin() + part);
    }
  }

  std::string name_;
  std::vector<std::string> notes_;
  std::vector<std::string> warnings_;
  std::vector<fs::path> paths_;
  std::vector<Index> steps_;
  std::vector<Part> parts_;
  std::vector<Index> starts_{0};  ///< Of each part, and the end.
  std::map<std::string, std::string> aliases_;
  std::vector<std::vector<Slot>> slots_;
  ElementType type_ = ElementType::float32;
};

}  // namespace

std::unique_ptr<Source> open_checkpoints(std::string name, CheckpointSeries series,
                                         const RunOptions& options,
                                         const std::function<Weights(const Checkpoint&)>& load) {
  return std::make_unique<Checkpoints>(std::move(name), std::move(series), options, load);
}

}  // namespace gramscope::detail
