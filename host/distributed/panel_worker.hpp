// The worker for passes over a matrix. Its items are the columns or the rows.
#pragma once

#include "distributed/driver.hpp"
#include "distributed/panel_plan.hpp"

namespace gramscope::detail {

/// What is done with each panel. It allocates nothing before `reserve`.
class PanelReducer {
 public:
  virtual ~PanelReducer() = default;

  /// Takes all the memory for panels of so many lines, and keeps what has been summed. After
  /// `too_large` it may be called again with fewer.
  virtual void reserve(Index lines) = 0;
  /// Returns false on meeting a value that is not finite.
  [[nodiscard]] virtual bool add(Region region, ConstMatrixView panel) = 0;
  // These two are as in `Worker`.
  virtual std::vector<MatrixView> sums() = 0;
  virtual void align(const Total& /*total*/) {}
  /// An empty reducer of the same kind. Only one whose cost is `thread_safe` is asked.
  virtual std::unique_ptr<PanelReducer> clone(Backend& /*backend*/) const { return nullptr; }
};

/// Hands each panel to a function, which has its memory already.
class PanelVisitor final : public PanelReducer {
 public:
  explicit PanelVisitor(Visit visit, std::vector<MatrixView> sums = {})
      : visit_(std::move(visit)), sums_(std::move(sums)) {}

  void reserve(Index /*lines*/) override {}
  bool add(Region region, ConstMatrixView panel) override {
    visit_(region, panel);
    return true;
  }
  std::vector<MatrixView> sums() override { return sums_; }

 private:
  Visit visit_;
  std::vector<MatrixView> sums_;
};

/// Drives a reducer over the planned panels, and locates any value that is not finite. If other
/// processes have taken memory since the plan was made, panels are halved.
void reduce_panels(Job& job, Driver& driver, Panels& panels, PanelReducer& reducer,
                   const PanelPlan& plan, const std::optional<Stage>& stage = {});

/// Regions without data, for a reducer that generates its own.
class EmptyPanels final : public Panels {
 public:
  EmptyPanels(Index rows, Index cols) : shape_{rows, cols} {}
  DataShape shape() const override { return shape_; }
  void reserve(const Tiling& /*tiling*/) override {}
  ConstMatrixView load(Region /*region*/, Region /*next*/) override { return {}; }

 private:
  DataShape shape_;
};

}  // namespace gramscope::detail
