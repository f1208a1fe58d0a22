#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"
#include "pca/components.hpp"
#include "walk/process.hpp"

namespace gramscope {
namespace {

using namespace detail;

/// Sums Ξ Ξᵀ for the standard normals Ξ into the lower triangle of `gram`, and returns their row
/// moments.
Matrix sum_noise_products(Job& job, const Walk& walk, ElementType products, MatrixView gram) {
  Backend& device = job.device();
  const Index width = job.panel_size(walk.dims, static_cast<double>(walk.steps * size_of(products)),
                                     bytes_of(walk.steps + 2, walk.steps));
  const Array buffer = Array::panel(device, walk.steps, width, products);
  const Array moments = Array::zeros(device, 2, walk.steps);
  for (Index col = 0; col < walk.dims; col += width) {
    const MatrixView noise = cols_of(buffer, 0, std::min(width, walk.dims - col));
    device.noise({walk.seed, Purpose::steps, 0, col}, noise);
    device.add_row_moments(noise, moments);
    device.product(noise, noise, {.lower = true, .accumulate = col > 0}, gram);
    device.pace();
    job.report(static_cast<double>(col + noise.cols) / static_cast<double>(walk.dims));
  }
  return download(device, moments);
}

/// The trajectory is L (S Ξ + drift) for the filter L and the step sizes S, and the noise is white
/// already. So only Ξ Ξᵀ is summed over panels, and the rest is applied to the n × n result.
CentredGram simulate_gram(Job& job, const Walk& walk, ElementType products) {
  Backend& device = job.device();
  const Index n = walk.steps;
  CentredGram gram{Array(device, n, n), {}, 0};
  const Matrix moments = sum_noise_products(job, walk, products, gram.matrix);

  const Forcing forcing = forcing_of(walk);
  std::vector<double> gains(n);
  std::vector<double> drift_terms(n);
  double squares = 0;
  double energy = 0;
  for (Index t = 0; t < n; ++t) {
    gains[t] = forcing.gain(t);
    drift_terms[t] = forcing.drift * gains[t] * moments(0, t) + walk.drift * walk.drift / 2;
    squares += moments(1, t);
    energy += gains[t] * gains[t] * moments(1, t) / static_cast<double>(n);
  }
  gram.trace_error =
      check_agreement("the trace of the noise's Gram matrix", trace_of(device, gram.matrix),
                      squares, trace_tolerance(products));
  device.symmetrize(gram.matrix, upload(device, gains).values(),
                    upload(device, drift_terms).values());
  Array spare(device, n, n);
  filter_both_sides(device, recurrence_of(walk), gram.matrix, spare);
  centre(device, gram.matrix);
  add_product_floor(gram.floor, n, recurrence_of(walk), energy, trace_of(device, gram.matrix),
                    products);
  return gram;
}

Components measure(Job& job, const Walk& walk, const PcaOptions& options) {
  if (walk.steps > walk.dims) {
    WalkPanels panels(job, walk, ElementType::float64);
    return tall_components(job, panels, options);
  }
  check_pca_job(job, walk.steps, walk.dims, options, 2 * bytes_of(walk.steps, walk.steps));
  const ElementType products = job.choose_products(options.precision);
  job.begin("gram");
  return components_of(job, simulate_gram(job, walk, products), walk.dims, options);
}

}  // namespace

SimulationResult simulate(Context& context, const Walk& walk, const PcaOptions& options) {
  check_walk(walk);
  Job job(context);
  Components components = measure(job, walk, options);
  job.begin("theory");
  Prediction prediction = predict(walk, components.scores.cols());
  return {std::move(components), walk, options, std::move(prediction), job.finish()};
}

}  // namespace gramscope
