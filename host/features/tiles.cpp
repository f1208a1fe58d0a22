#include "features/tiles.hpp"

#include <cmath>

#include "core/products.hpp"
#include "core/team.hpp"
#include "core/text.hpp"
#include "math/split_float16.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kFeaturePanel = 512;

struct ErrorBudget {
  double cosine_error;  ///< The most that a product of unit rows is off.
  double tolerance;     ///< What the mode's bound leaves for that.
};

ErrorBudget error_budget(ElementType products) {
  if (products == ElementType::float64) return {1e-14, 5e-8};
  if (products == ElementType::bfloat16) return {0x1p-7 + 3e-4, 9.8e-3};
  return {3e-6, 8e-6};
}

/// Whether float32 has the range for every step of a formula.
bool is_moderate(double value) {
  return value == 0 || (std::abs(value) > 1e-6 && std::abs(value) < 1e6);
}

bool needs_float64(const UnitRows& left, const UnitRows& right, const KernelFormula& formula) {
  const std::array extremes{left.shortest, right.shortest, std::max(left.longest, right.longest),
                            formula.p,     formula.q,      formula.r};
  return left.unit.type == ElementType::float64 || !std::ranges::all_of(extremes, is_moderate);
}

/// Where the cosines of a stack of `batch` tiles come from.
struct TilePlace {
  Index left_row, right_row, batch;
};

void map_cosines(Backend& device, const UnitRows& left, const UnitRows& right, TilePlace place,
                 ConstMatrixView cosines, const KernelFormula& formula, MatrixView out,
                 MatrixView mirror) {
  const ErrorBudget budget = error_budget(left.unit.type);
  const KernelTile tile{.left = rows_of(left.data, place.left_row, cosines.rows),
                        .right = rows_of(right.data, place.right_row, place.batch * cosines.cols),
                        .left_norms = left.norms.values() + place.left_row,
                        .right_norms = right.norms.values() + place.right_row,
                        .cosines = cosines,
                        .batch = place.batch,
                        .symmetric = &left == &right && place.left_row == place.right_row,
                        .wide = needs_float64(left, right, formula),
                        .cosine_error = budget.cosine_error,
                        .tolerance = budget.tolerance,
                        .mirror = mirror};
  device.kernel_map(formula, tile, out);
}

}  // namespace

ElementType choose_kernel_products(Job& job, Precision precision, Index features, Index rows,
                                   Index cols) {
  if (features < 0 || features > kMaxNoiseRows) {
    reject("features must be between 0 and {}, not {}", format_count(kMaxNoiseRows), features);
  }
  if (features > 0 && precision == Precision::fast) {
    job.run.notes.emplace_back("with random features, precision fast runs as mixed");
    precision = Precision::mixed;
  }
  const ElementType plain = plain_products(job, precision);
  // Split rows take three times the memory, which must not be what a tight job lacks.
  const bool split = plain == ElementType::float32 && features == 0 &&
                     job.device().traits().tensor_cores && cols <= kLongestSplitRow &&
                     UnitRows::bytes(rows, cols, ElementType::float16) <= job.spare_bytes() / 2;
  return split ? use_products(job, ElementType::float16, "split ") : use_products(job, plain);
}

void check_range(const PreparedActivation& activation, double longest, ElementType type) {
  // With room for sums over many entries.
  const bool wide = type == ElementType::float64;
  if (activation.amplitude(longest) <= (wide ? 1e140 : 1e17)) return;
  reject("the {} kernel of a row of length {:.3g} would overflow {}; use --normalize{}",
         activation.sigma.name(), longest, wide ? "float64" : "float32",
         wide ? "" : " or --precision double");
}

void check_kernel_output(Job& job, MatrixView out, Index rows, Index cols) {
  job.check_view(out, "an output");
  if (out.rows != rows || out.cols != cols || !is_wide(out.type)) {
    reject("an output must be a float32 or float64 matrix of {} × {}", rows, cols);
  }
}

bool fill_from_the_cache(Job& job, const UnitRows& left, const UnitRows& right,
                         std::span<const PreparedActivation> activations,
                         std::span<const KernelOutput> outputs) {
  Backend& device = job.device();
  if (job.spare_bytes() < 3.0 * static_cast<double>(device.ideal_panel_bytes())) return false;
  const bool symmetric = &left == &right;
  const auto visit = [&](Index row, Index col, ConstMatrixView cosines) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const MatrixView out = outputs[index].matrix;
      const MatrixView block = out.block(row, col, cosines.rows, cosines.cols);
      map_cosines(
          device, left, right, {row, col, 1}, cosines, activations[index].formula, block,
          symmetric && row != col ? out.block(col, row, block.cols, block.rows) : MatrixView());
    }
  };
  return device.visit_product(left.unit, right.unit, symmetric, visit,
                              [&](double done) { job.report(done); });
}

FeatureMaker::FeatureMaker(Backend& device, const UnitRows& like, std::uint64_t seed, Index rows,
                           Index features)
    : device_(device),
      seed_(seed),
      weights_(Array::panel(device, features, like.unit.cols, like.unit.type)),
      projections_(device, rows, features) {}

void FeatureMaker::draw(Index first, Index count) {
  device_.noise({seed_, Purpose::features, first}, rows_of(weights_, 0, count));
}

void FeatureMaker::make(const UnitRows& rows, Index first_row, const Activation& sigma,
                        MatrixView out) {
  const MatrixView projections = projections_.block(0, 0, out.rows, out.cols);
  device_.product(rows_of(rows.unit, first_row, out.rows), rows_of(weights_, 0, out.cols), {},
                  projections);
  device_.activate(sigma, projections, rows.norms.values() + first_row, out);
}

KernelTiles::KernelTiles(Job& job, const UnitRows& left, const UnitRows& right,
                         const KernelOptions& options, Team team)
    : job_(job),
      left_(left),
      right_(right),
      options_(options),
      team_(std::move(team)),
      height_(left.data.rows / options.batch),
      width_(right.data.rows / options.batch) {
  constexpr Index kSmallestEdge = 24;
  Backend& device = job.device();
  const Index panel = std::min(kFeaturePanel, options.features);
  // The sums, and two more tiles that a caller may need.
  const auto bytes = [&](Index rows, Index cols, Index sets) {
    return 3 * bytes_of(sets * rows, cols) +
           bytes_of(3 * sets * std::max(rows, cols) + left.data.cols, panel);
  };
  const double spare = job.spare_bytes();
  // Exact tiles should stay in the cache. Features are made anew for each tile, so larger is
  // better.
  const double ideal =
      options.features > 0 ? 0x1p30 : 3.0 * static_cast<double>(device.ideal_panel_bytes());
  const double allowed = std::min(spare, ideal);
  const auto bytes_at = [&](Index edge) {
    return bytes(std::min(edge, height_), std::min(edge, width_), 1);
  };
  for (edge_ = 256 * kSmallestEdge; edge_ > kSmallestEdge && bytes_at(edge_) > allowed;) edge_ /= 2;
  // Each rank should get several tiles, and all must cut alike.
  while (team_.size > 1 && edge_ > 8 * kSmallestEdge && count() < Index{4} * team_.size) edge_ /= 2;
  edge_ = static_cast<Index>(least(team_, static_cast<double>(edge_)));
  job.require(bytes_at(edge_), "the data with the smallest tile of its kernel");
  if (std::max(height_, width_) <= std::min(edge_, kLargestBatched)) {
    while (group_ < options.batch && bytes(height_, width_, 2 * group_) <= allowed) group_ *= 2;
    group_ = std::min(group_, options.batch);
  }

  const bool narrow = device.traits().tensor_cores && !is_wide(left.unit.type) &&
                      left.data.cols <= kLongestSplitRow;
  const Index cols = std::min(edge_, width_);
  sums_ =
      Array(device, group_ * std::min(edge_, height_), cols,
            narrow ? ElementType::float32 : ElementType::float64, narrow ? round_up(cols, 8) : 0);
  if (options.features == 0) return;
  const Index right_rows = group_ * sums_.cols;
  maker_.emplace(device, left, options.seed, std::max(sums_.rows, right_rows), panel);
  left_features_ = Array::panel(device, sums_.rows, panel, left.unit.type);
  right_features_ = Array::panel(device, right_rows, panel, left.unit.type);
}

Index KernelTiles::count() const {
  const Index down = ceil_div(height_, edge_);
  return &left_ == &right_ ? down * (down + 1) / 2 : down * ceil_div(width_, edge_);
}

void KernelTiles::for_each(const std::function<void(Region)>& visit) {
  const bool symmetric = &left_ == &right_;
  const Index tiles = ceil_div(options_.batch, group_) * count();
  Index done = 0;
  for (Index set = 0; set < options_.batch; set += group_) {
    for (Index row = 0; row < height_; row += edge_) {
      for (Index col = 0; col < (symmetric ? row + 1 : width_); col += edge_) {
        job_.report(static_cast<double>(done++) / static_cast<double>(tiles));
        if (done % team_.size != team_.rank) continue;
        tile_ = {set * height_ + row,
                 set * width_ + col,
                 std::min(edge_, height_ - row),
                 std::min(edge_, width_ - col),
                 std::min(group_, options_.batch - set),
                 symmetric && row == col};
        if (options_.features == 0) {
          job_.device().product(left_.left_operand(tile_.left_row, tile_.batch * tile_.rows),
                                right_.right_operand(tile_.right_row, tile_.batch * tile_.cols),
                                {.lower = tile_.diagonal, .batch = tile_.batch}, sums());
        }
        visit({tile_.left_row, col, tile_.batch * tile_.rows, tile_.cols});
        job_.device().pace();
      }
    }
  }
}

std::optional<Region> KernelTiles::mirror_place() const {
  if (&left_ != &right_ || tile_.diagonal) return std::nullopt;
  return Region{tile_.right_row, tile_.left_row % height_, tile_.cols, tile_.rows};
}

void KernelTiles::map(const PreparedActivation& activation, MatrixView out, MatrixView mirror) {
  if (options_.features == 0) {
    return map_cosines(job_.device(), left_, right_, {tile_.left_row, tile_.right_row, tile_.batch},
                       sums(), activation.formula, out, mirror);
  }
  map_features(activation, out);
  if (mirror.data != nullptr) job_.device().transpose(out, mirror);
}

void KernelTiles::map_features(const PreparedActivation& activation, MatrixView out) {
  Backend& device = job_.device();
  const bool lower = tile_.diagonal && tile_.batch == 1;
  for (Index first = 0; first < options_.features; first += kFeaturePanel) {
    const Index count = std::min(kFeaturePanel, options_.features - first);
    const MatrixView left = left_features_.block(0, 0, tile_.batch * tile_.rows, count);
    const MatrixView right =
        tile_.diagonal ? left : right_features_.block(0, 0, tile_.batch * tile_.cols, count);
    maker_->draw(first, count);
    maker_->make(left_, tile_.left_row, activation.sigma, left);
    if (!tile_.diagonal) maker_->make(right_, tile_.right_row, activation.sigma, right);
    device.product(left, right, {lower, first > 0, tile_.batch}, sums());
    device.pace();
    job_.check_interrupt();
  }
  if (lower) device.symmetrize(sums(), nullptr, nullptr);
  device.combine(1 / static_cast<double>(options_.features), sums(), 0, out);
}

}  // namespace gramscope::detail
