// The panel driver with a reducer of the test's own, and the plans that a dry run prints.
#include "distributed/driver.hpp"

#include <cmath>

#include "support.hpp"

namespace gramscope::test {
namespace {

struct RowSums : detail::PanelReducer {
  Matrix totals;
  std::vector<Index> widths;
  Index widest_that_fits = 1 << 30;

  explicit RowSums(Index rows) : totals(1, rows) {}
  detail::PanelCost cost() const override { return {.line_bytes = 1000}; }
  void reserve(Index width) override {
    if (width > widest_that_fits) throw Error(ErrorKind::too_large, "taken meanwhile");
  }
  bool add(detail::Region /*region*/, ConstMatrixView panel) override {
    widths.push_back(panel.cols);
    for (Index row = 0; row < panel.rows; ++row) {
      for (Index col = 0; col < panel.cols; ++col) totals(0, row) += panel.row<double>(row)[col];
      if (!std::isfinite(totals(0, row))) return false;
    }
    return true;
  }
  std::vector<MatrixView> sums() override { return {totals.view()}; }
};

TEST(Driver, FeedsAnyReducerThePlannedPanels) {
  Context context({.device = "cpu", .memory = 400'000});
  detail::Job job(context);
  Matrix data = tabulate(2, 1000, [](Index row, Index col) { return double((row + 1) * col); });
  const auto source = detail::panels_of(job.backends, data.view());
  const auto reduce = [&](RowSums& reducer) {
    const detail::PanelPlan plan =
        detail::plan_panels(*source, reducer.cost(), job.budget, job.backends);
    EXPECT_LE(plan.bytes, 400'000);
    detail::PanelDriver(job).reduce(*source, reducer, plan);
    EXPECT_TRUE(near(reducer.totals, row_vector({499'500, 999'000}), 0));
  };
  RowSums roomy(2), squeezed(2), refused(2);
  reduce(roomy);
  EXPECT_EQ(roomy.widths, (std::vector<Index>{336, 336, 328}));
  squeezed.widest_that_fits = 200;
  reduce(squeezed);
  EXPECT_EQ(squeezed.widths[0], 176);
  data(1, 777) = NAN;
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "row 1, column 777", [&] { reduce(refused); }));
}

class DryRun : public DeviceTest {};
GRAMSCOPE_RUN_ON(DryRun, devices());

TEST_P(DryRun, PlansThePanelsThatTheRunThenUses) {
  const Matrix wide = random_matrix(30, 15'000, 1);
  const Matrix tall = random_matrix(5000, 30, 2);
  Index panels = 0;
  Context context = make_context({.memory = 1'200'000, .progress = [&](const Progress& now) {
                                    panels += (now.stage == "gram" || now.stage == "projection") &&
                                              now.fraction > 0;
                                    return true;
                                  }});
  const std::vector<std::function<void()>> calls{
      [&] { pca(context, wide.view()); },
      [&] { pca(context, wide.view(), {.precision = Precision::float64}); },
      [&] { pca(context, tall.view(), {.components = 1}); },
      [&] { simulate(context, {.steps = 30, .dims = 60'000}); },
      [&] {
        simulate(context,
                 {.steps = 30, .dims = 12'000, .curvatures = {Curvatures::Law::uniform, 0, 1}});
      }};
  for (const auto& call : calls) {
    panels = 0;
    const Plan planned = plan(context, call);
    EXPECT_EQ(panels, 0);
    call();
    EXPECT_GT(panels, 2);
    EXPECT_EQ(panels, planned.panels) << planned.work;
  }
}

}  // namespace
}  // namespace gramscope::test
