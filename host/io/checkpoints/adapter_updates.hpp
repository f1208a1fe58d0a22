// A run of LoRA adapters as the updates s·BA that they make. The factors themselves are arbitrary:
// B M⁻¹ and M A give the same network for any M.
#pragma once

#include <map>
#include <memory>

#include "io/checkpoints/adapter_modules.hpp"

namespace gramscope::detail {

/// Its parts are the updates, and the other saved tensors as they are. `read` forms what it is
/// asked for, in float64. Work that needs only inner products takes the factors instead.
class AdapterUpdates final : public Source {
 public:
  AdapterUpdates(std::unique_ptr<Source> stored, AdapterModules modules);

  Index rows() const override { return stored_->rows(); }
  Index cols() const override { return starts_.back(); }
  ElementType type() const override { return ElementType::float64; }
  void read(Index first_row, Index first_col, MatrixView out) const override;
  std::string name() const override { return stored_->name(); }
  std::string locate(Index row, Index col) const override;
  std::vector<std::string> notes() const override;
  std::vector<std::string> warnings() const override;
  std::vector<Index> steps() const override { return stored_->steps(); }
  std::string step_unit() const override { return stored_->step_unit(); }
  std::string row_name(Index row) const override { return stored_->row_name(row); }
  std::vector<Part> parts() const override;
  std::vector<std::string> files() const override;
  std::vector<std::string> files_of_row(Index row) const override {
    return stored_->files_of_row(row);
  }
  void check_unchanged() const override { stored_->check_unchanged(); }

  const Source& stored() const { return *stored_; }
  bool scale_is_stated() const { return modules_.scale_is_stated; }
  /// The part of this name, or null unless it is a product.
  const Update* product_named(const std::string& name) const;
  /// Fills `out`, which has a row for each rank and the stored type, with the columns of one
  /// checkpoint's factor from `first` on.
  void read_factor(const Factor& factor, Index row, Index first, MatrixView out) const;

 private:
  Index part_at(Index col) const;
  template <class T>
  void read_update(const Update& update, Index row, Index first, Index count, double* out) const;

  std::unique_ptr<Source> stored_;
  AdapterModules modules_;
  std::vector<Index> starts_{0};  ///< Of each part, and the end.
  std::map<std::string, const Update*> products_;
};

/// Null for any other source.
inline const AdapterUpdates* as_adapter(const Source& source) {
  return dynamic_cast<const AdapterUpdates*>(&source);
}

/// As `product_named`, for any source.
inline const Update* product_in(const Source& source, const std::string& name) {
  const AdapterUpdates* adapter = as_adapter(source);
  return adapter == nullptr ? nullptr : adapter->product_named(name);
}

/// The source itself, where it holds no factors or the options ask for them. Throws `invalid_input`
/// for an adapter that is no plain product.
std::unique_ptr<Source> with_adapter_updates(std::unique_ptr<Source> stored,
                                             const RunOptions& options);

}  // namespace gramscope::detail
