#include "pca/adapter_sum.hpp"

#include <cmath>

#include "core/text.hpp"
#include "io/checkpoints/adapter_updates.hpp"

namespace gramscope::detail {
namespace {

/// Consecutive checkpoints of a run, with `rank` rows each. In a panel, its rows for one rank
/// follow each other, so that they are differenced as a run's weights are.
struct Segment {
  const Source* run;
  Index first_in_run;
  Index first;  ///< Among the checkpoints of all runs.
  Index count;
  Index panel_row;
  const Update* update = nullptr;
  bool follows_row_0 = false;  ///< Its first checkpoint is differenced against the very first.

  const Source& stored() const {
    return as_adapter(*run) == nullptr ? *run : as_adapter(*run)->stored();
  }
  Index rank() const { return update == nullptr ? 1 : update->rank; }
  double scale() const { return update == nullptr ? 1 : update->scales[first_in_run]; }
  Index row_of(Index k) const { return panel_row + k * count; }
  Index end() const { return row_of(rank()); }
};
using Segments = std::vector<Segment>;

/// For the factors of the part of this name, or without one for the weights themselves. Factors are
/// differenced only where their rank and their scale are the same.
Segments segments_of(std::span<const Source* const> runs, const std::string* product) {
  Segments all;
  for (Index first = 0; const Source* run : runs) {
    const Update* update = product == nullptr ? nullptr : product_in(*run, *product);
    for (Index row = 0; row < run->rows(); ++row, ++first) {
      Segment next{run, row, first, 1, all.empty() ? 0 : all.back().end(), update};
      if (row > 0 && next.scale() == all.back().scale()) {
        ++all.back().count;
        continue;
      }
      next.follows_row_0 =
          row == 0 && first > 0 && next.rank() == all[0].rank() && next.scale() == all[0].scale();
      all.push_back(next);
    }
  }
  return all;
}

FactorRows rows_in_panel(const Segments& segments) {
  FactorRows rows;
  for (const Segment& segment : segments) {
    for (Index k = 0; k < segment.rank(); ++k) {
      for (Index at = 0; at < segment.count; ++at) {
        const Index of_first = segment.follows_row_0 ? segments[0].row_of(k) : kNoParent;
        rows.parents.push_back(at > 0 ? segment.row_of(k) + at - 1 : of_first);
        rows.checkpoints.push_back(segment.first + at);
        rows.scales.push_back(segment.scale());
      }
    }
  }
  return rows;
}

class AdapterSum {
 public:
  AdapterSum(Job& job, const Source& whole, std::span<const Source* const> runs,
             const AdapterPlan& plan, Index layers)
      : sums{Matrix(layers * whole.rows(), whole.rows()),
             Matrix(layers * kUpdateMoments, whole.rows())},
        job_(job),
        device_(job.device()),
        whole_(whole),
        runs_(runs),
        plan_(plan),
        stored_(job.host(), 1, plan.panel_entries),
        uploaded_(device_, 1, job.backends.has_gpu() ? plan.panel_entries : 0),
        differences_(device_, 1, plan.panel_entries),
        column_moments_(device_, kColumnMoments,
                        std::min(plan.panel_cols(whole.rows()), kMostCols)),
        zeros_(Array::zeros(device_, 1, column_moments_.cols)),
        parents_(rows_in_panel(segments_of(runs, nullptr)).parents) {}

  void add(const AdapterItem& item, bool from_factors) {
    if (item.factor_rows > 0) add_factors(item, from_factors);
    if (!from_factors) add_weights(item);
  }

  StepSums sums;

 private:
  static constexpr Index kMostCols = 16'384;

  struct Products {
    Matrix gram;     ///< Of the differenced rows, where it is wanted.
    Matrix moments;  ///< The `StepMoments` of the rows as they are stored.
  };
  /// Fills a segment's rows of a panel with their columns from the given one on.
  using Read = std::function<void(const Segment&, Index, MatrixView)>;

  static MatrixView panel_in(const Array& memory, Index rows, Index cols, ElementType type) {
    return {memory.data, rows, cols, padded_stride(cols, type), type, memory.space};
  }

  /// Differences of float32 values are exact in float64.
  void difference(const Segment& segment, ConstMatrixView stored, MatrixView out,
                  MatrixView moments) {
    if (job_.backends.has_gpu()) {
      const MatrixView placed = panel_in(uploaded_, stored.rows, stored.cols, stored.type);
      device_.copy(stored, placed);
      stored = placed;
    }
    for (Index k = 0; k < segment.rank(); ++k) {
      const ConstMatrixView rows = rows_of(stored, k * segment.count, segment.count);
      device_.column_moments(rows, cols_of(column_moments_, 0, rows.cols));
      device_.whiten(
          rows, zeros_.values(), {.phi = 1}, rows_of(out, segment.row_of(k), rows.rows),
          {column_moments_.row<double>(kRounding), cols_of(moments, segment.row_of(k), rows.rows)});
    }
  }

  Products multiply(const Segments& segments, Index cols, bool wants_gram, const Read& read) {
    const Index rows = segments.back().end();
    const Index width = std::min(plan_.panel_cols(rows), kMostCols);
    const Array gram = wants_gram ? Array::zeros(device_, rows, rows) : Array();
    const Array moments = Array::zeros(device_, kStepMoments, rows);
    for (Index col = 0; col < cols; col += width) {
      const MatrixView panel =
          panel_in(differences_, rows, std::min(width, cols - col), ElementType::float64);
      for (const Segment& segment : segments) {
        const ElementType type =
            segment.update == nullptr ? whole_.type() : segment.stored().type();
        const MatrixView stored =
            panel_in(stored_, segment.rank() * segment.count, panel.cols, type);
        read(segment, col, stored);
        difference(segment, stored, panel, moments);
        for (Index k = 0; segment.follows_row_0 && k < segment.rank(); ++k) {
          device_.axpby(-1, rows_of(panel, segments[0].row_of(k), 1), 1,
                        rows_of(panel, segment.row_of(k), 1));
        }
      }
      if (wants_gram) device_.product(panel, panel, {.lower = true, .accumulate = true}, gram);
      job_.stop.check();
    }
    if (wants_gram) device_.symmetrize(gram, nullptr, nullptr);
    Products products{wants_gram ? download(device_, gram) : Matrix(), download(device_, moments)};
    for (const Segment& segment : segments) {
      const double* norms = &products.moments(kSquaredNorm, 0);
      if (!std::all_of(norms + segment.panel_row, norms + segment.end(),
                       [](double norm) { return std::isfinite(norm); }))
        locate_bad_value(segment.stored());
    }
    return products;
  }

  [[noreturn]] void locate_bad_value(const Source& stored) {
    stored.check_unchanged();
    const auto panels = panels_of(job_.backends, stored, job_.log);
    reject_non_finite(job_.backends, job_.progress, *panels,
                      Tiling::by_columns(panels->whole(), column_moments_.cols));
  }

  double* moment(const AdapterItem& item, Index which) {
    return &sums.moments(item.layer * kUpdateMoments + which, 0);
  }

  void add_steps(const AdapterItem& item, const StepGram& steps, std::span<const double> norms) {
    const Index rows = whole_.rows();
    job_.host().axpby(1, steps.gram.view(), 1, rows_of(sums.grams.view(), item.layer * rows, rows));
    for (Index row = 0; row < rows; ++row) {
      moment(item, kGrossStep)[row] += steps.gross[row];
      moment(item, kSquaredNorm)[row] += norms[row];
    }
  }

  void add_weights(const AdapterItem& item) {
    const Segments segments = segments_of(runs_, nullptr);
    auto [gram, moments] = multiply(segments, item.count, true,
                                    [&](const Segment& segment, Index col, MatrixView out) {
                                      whole_.read(segment.first, item.first + col, out);
                                    });
    StepGram steps{std::move(gram), {}};
    for (const Segment& segment : segments) {
      const bool is_formed = product_in(*segment.run, item.name) != nullptr;
      for (Index row = segment.first; row < segment.first + segment.count; ++row) {
        steps.gross.push_back(steps.gram(row, row));
        moment(item, kStoredRounding)[row] += moments(kStoredRounding, row);
        if (is_formed) moment(item, kFormedSquares)[row] += moments(kSquaredNorm, row);
      }
    }
    add_steps(item, steps, {&moments(kSquaredNorm, 0), steps.gross.size()});
  }

  /// The rounding with which the factors were stored, and with `wants_gram` their products.
  void add_factors(const AdapterItem& item, bool wants_gram) {
    const Segments segments = segments_of(runs_, &item.name);
    const auto multiply_factor = [&](Factor Update::* side) {
      const auto read = [&](const Segment& segment, Index col, MatrixView out) {
        for (Index at = 0; at < segment.count; ++at) {
          MatrixView own = rows_of(out, at, segment.rank());
          own.stride *= segment.count;
          as_adapter(*segment.run)
              ->read_factor(segment.update->*side, segment.first_in_run + at, col, own);
        }
      };
      return multiply(segments, (segments[0].update->*side).length, wants_gram, read);
    };
    Products left = multiply_factor(&Update::left), right = multiply_factor(&Update::right);
    const FactorRows rows = rows_in_panel(segments);
    Parents parents(whole_.rows(), kNoParent);
    for (Index i = 0; i < item.factor_rows; ++i) {
      const Index row = rows.checkpoints[i];
      if (rows.parents[i] != kNoParent) parents[row] = rows.checkpoints[rows.parents[i]];
      // Errors δl and δr in the factors put s (δl rᵀ + l δrᵀ) into the update.
      const double s2 = rows.scales[i] * rows.scales[i];
      const double l2 = left.moments(kSquaredNorm, i), r2 = right.moments(kSquaredNorm, i);
      moment(item, kStoredRounding)[row] +=
          s2 * (left.moments(kStoredRounding, i) * r2 + l2 * right.moments(kStoredRounding, i));
      if (!wants_gram) moment(item, kFormedSquares)[row] += s2 * l2 * r2;
    }
    if (!wants_gram) return;
    StepGram steps =
        steps_from_factors(rows, whole_.rows(), std::move(left.gram), std::move(right.gram));
    const std::vector<double> norms = squared_norms_of(steps, parents);
    complete_differences(steps, parents, parents_);
    add_steps(item, steps, norms);
  }

  Job& job_;
  Backend& device_;
  const Source& whole_;
  std::span<const Source* const> runs_;
  const AdapterPlan& plan_;
  Array stored_, uploaded_, differences_;  ///< Memory for panels of any shape.
  Array column_moments_, zeros_;
  Parents parents_;  ///< Of the steps that are summed.
};

}  // namespace

StepSums sum_adapter_steps(Job& job, Driver& driver, const Source& whole,
                           std::span<const Source* const> runs, std::span<const AdapterItem> items,
                           const AdapterPlan& plan) {
  job.log.multiplied_in({Precision::float64, ElementType::float64});
  job.progress.begin("adapters");
  AdapterSum sum(job, whole, runs, plan, items.back().layer + 1);
  ItemWorker worker([&](Index item) { sum.add(items[item], plan.from_factors[item]); },
                    {sum.sums.grams.view(), sum.sums.moments.view()});
  driver.drive({{0, std::ssize(items)}}, worker, Stage{});
  whole.check_unchanged();
  if (!std::isfinite(job.host().sum(sum.sums.grams.view()) +
                     job.host().sum(sum.sums.moments.view())))
    reject("the updates are so large that their squares overflow float64");
  return std::move(sum.sums);
}

}  // namespace gramscope::detail
