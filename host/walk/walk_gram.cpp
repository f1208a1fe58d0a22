#include "walk/walk_gram.hpp"

#include "core/products.hpp"
#include "pca/components.hpp"
#include "walk/trajectory.hpp"

namespace gramscope::detail {
namespace {

double fixed_bytes_of(const Walk& walk) {
  return is_isotropic(walk) ? 2 * bytes_of(walk.steps, walk.steps)
                            : WhitenedSum::fixed_bytes(walk.steps);
}

/// Dimensions that differ share no filter, so their trajectory is formed and taken as data.
WalkGram sum_trajectory(Job& job, SharedSum& shared, const Walk& walk, ElementType products,
                        const std::function<std::string()>& memo) {
  Backend& device = job.device();
  const Job::Scope scope(job);
  WalkPanels panels(job, walk, ElementType::float64);
  const double column_bytes = WhitenedSum::column_bytes(walk.steps, products) +
                              static_cast<double>(walk.steps * panels.bytes_per_entry());
  WhitenedSum sum(device, walk.steps, products);
  const Array moments = Array::zeros(device, 2, walk.steps);
  const auto add_panel = [&](Region, ConstMatrixView panel) {
    device.add_row_moments(panel, moments);
    return sum.add(panel);
  };
  shared.run({.region = panels.whole(),
              .width = job.panel_size(walk.dims, column_bytes, fixed_bytes_of(walk)),
              .prepare =
                  [&](const Tiling& widest) {
                    sum.reserve(widest.width());
                    panels.reserve(widest);
                  },
              .add = adding_finite(job, panels, add_panel),
              .parts =
                  [&] {
                    std::vector<MatrixView> parts = sum.parts();
                    parts.push_back(moments);
                    return parts;
                  },
              .memo = memo});
  return {sum.finish(shared.coarsest_products(products)),
          download_values(device, rows_of(moments, 1, 1))};
}

}  // namespace

void check_walk_job(Job& job, const Walk& walk, const PcaOptions& options) {
  const Index order = std::min(walk.steps, walk.dims);
  check_pca_job(job, walk.steps, walk.dims, options,
                walk.steps > walk.dims ? bytes_of(order, order) : fixed_bytes_of(walk));
}

ElementType choose_walk_products(Job& job, const Walk& walk, ElementType plain) {
  if (walk.method == Method::wishart || walk.steps > walk.dims) plain = ElementType::float64;
  return use_products(
      job, is_isotropic(walk) ? noise_products(job, walk, plain) : data_products(job, plain));
}

Plan plan_of_walk(Job& job, const Walk& walk, const PcaOptions& options, ElementType products) {
  const bool drawn = walk.method == Method::wishart;
  const Region whole{0, 0, walk.steps, drawn ? walk.steps + 1 : walk.dims};
  const Index order = std::min(whole.rows, whole.cols);
  const bool tall = whole.rows > whole.cols;
  const Index entry_bytes = tall ? 24 : size_of(products) + (is_isotropic(walk) ? 0 : 8);
  const double line_bytes = products == ElementType::float16
                                ? noise_column_bytes(job, walk, products)
                                : static_cast<double>(order * entry_bytes);
  const double fixed = (tall ? bytes_of(order, order) : fixed_bytes_of(walk)) +
                       (has_full_covariance(walk) ? bytes_of(walk.dims, walk.dims) : 0);
  const Index size = drawn ? whole.cols
                           : job.panel_size(std::max(whole.rows, whole.cols), line_bytes,
                                            bytes_of(order + 2, order));
  Plan plan =
      plan_of_pca(job, whole, tall ? Tiling::by_rows(whole, size) : Tiling::by_columns(whole, size),
                  fixed + line_bytes * static_cast<double>(size), options);
  plan.work = fmt::format("{} of {} steps in {}", drawn ? "a Wishart draw" : "a walk",
                          format_count(walk.steps), counted(walk.dims, "dimension"));
  if (drawn) plan.traffic = 0;
  return plan;
}

WalkGram gram_of(Job& job, SharedSum& shared, const Walk& walk, ElementType products,
                 const std::function<std::string()>& memo) {
  if (walk.method == Method::wishart) {
    return filter_noise(job, walk, draw_wishart(job, walk, Purpose::wishart, walk.repeat));
  }
  if (!is_isotropic(walk)) return sum_trajectory(job, shared, walk, products, memo);
  return filter_noise(job, walk, sum_noise(job, shared, walk, products, memo));
}

}  // namespace gramscope::detail
