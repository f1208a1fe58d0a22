#pragma once

#include "core/job.hpp"
#include "core/panels.hpp"

namespace gramscope::detail {

/// The data that a public call was given, as a matrix or as a source, which must outlive this.
class Input {
 public:
  explicit Input(ConstMatrixView matrix) : matrix_(MatrixSource(matrix)), view_(matrix) {}
  explicit Input(const Source& source) : source_(&source) {}

  DataShape shape() const { return matrix_ ? shape_of(view_) : shape_of(*source_); }
  /// For its name, steps and parts. A matrix is read through `panels`.
  const Source& source() const { return matrix_ ? *matrix_ : *source_; }
  /// Empty for a source.
  ConstMatrixView view() const { return view_; }
  bool lies_on_gpu() const { return shape().origin == Origin::device_memory; }

  std::unique_ptr<Panels> panels(Job& job) const {
    return matrix_ ? panels_of(job.backends, view_) : panels_of(job.backends, *source_, job.log);
  }

 private:
  std::optional<MatrixSource> matrix_;
  ConstMatrixView view_;
  const Source* source_ = nullptr;
};

}  // namespace gramscope::detail
