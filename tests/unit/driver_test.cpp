// The driver, with workers of the test's own.
#include "distributed/driver.hpp"

#include <cmath>

#include "distributed/panel_worker.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

using detail::Interval;

struct RowSums : detail::PanelReducer {
  Matrix totals;
  std::vector<Index> widths;
  Index widest_that_fits = 1 << 30;

  explicit RowSums(Index rows) : totals(1, rows) {}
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
        detail::plan_panels(source->shape(), {.line_bytes = 1000}, job.hardware());
    EXPECT_LE(plan.bytes, 400'000);
    detail::Driver driver = detail::Driver::alone(job);
    detail::reduce_panels(job, driver, *source, reducer, plan);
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

TEST(Driver, SharesCoverEachItemOnceAndStayAligned) {
  constexpr Index kAlignment = 4, kPerCall = 8;
  const std::vector<Interval> remaining{{4, 24}, {40, 44}, {60, 103}};
  for (const int ranks : {1, 2, 5, 40}) {
    const detail::Shares shares(remaining, ranks, kAlignment);
    std::vector<Index> seen, expected;
    std::vector<double> done(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      EXPECT_LE(shares.size_of_share(rank), shares.total() / ranks + kAlignment);
      while (static_cast<Index>(done[rank]) < shares.size_of_share(rank)) {
        const auto [first, end] = shares.next(rank, static_cast<Index>(done[rank]), kPerCall);
        EXPECT_EQ(first % kAlignment, 0);
        for (Index item = first; item < end; ++item) seen.push_back(item);
        done[rank] += static_cast<double>(end - first);
        EXPECT_EQ(detail::Shares(shares.left_after(done), 1, 1).total(), 67 - std::ssize(seen));
      }
    }
    for (const auto& [first, end] : remaining) {
      for (Index item = first; item < end; ++item) expected.push_back(item);
    }
    EXPECT_EQ(seen, expected);
  }
}

TEST(Driver, ThePredictionAndTheBandCanBeStopped) {
  const Walk curved{.steps = 300, .dims = 300, .curvatures = {Curvatures::Law::uniform, 0, 0.1}};
  for (const auto& [stage, walk] :
       {std::pair{"theory", curved}, {"band", Walk{.steps = 20, .dims = 100}}}) {
    int reports = 0;
    Context context({.device = "cpu", .progress = [&, stage = stage](const Progress& now) {
                       return now.stage != stage || ++reports < 3;
                     }});
    const Walk chosen = walk;
    const PcaOptions options{.components = 2, .band_draws = wishart_applies(walk) ? 9 : 0};
    EXPECT_TRUE(
        fails(ErrorKind::interrupted, "interrupted", [&] { simulate(context, chosen, options); }));
  }
}

}  // namespace
}  // namespace gramscope::test
