// The linear regression whose steps decay exponentially.
#include "gramscope/regression.hpp"

#include <cmath>

#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "pca/components.hpp"

namespace gramscope {
namespace {

using namespace detail;

double fastest_rate(const Regression& regression) {
  return static_cast<double>(regression.batch) /
         (static_cast<double>(regression.dims) + static_cast<double>(regression.batch) + 1);
}

Regression checked(Regression regression) {
  constexpr Index kLargestBatch = 1 << 20;
  if (regression.steps < 3 || regression.steps > regression.dims) {
    reject("a regression takes from 3 steps to as many as it has dimensions, not {}",
           regression.steps);
  }
  if (regression.batch < 1 || regression.batch > kLargestBatch) {
    reject("batch must be between 1 and {}, not {}", format_count(kLargestBatch), regression.batch);
  }
  if (regression.rate == 0) regression.rate = fastest_rate(regression);
  if (!(regression.rate > 0 && regression.rate < 2 * fastest_rate(regression))) {
    reject("rate {} diverges: it must be above 0 and below {:.6g}", regression.rate,
           2 * fastest_rate(regression));
  }
  return regression;
}

/// Each row is w − w* after a step. PCA ignores the shift, and the late steps keep their digits.
Array train(Job& job, const Regression& regression) {
  Backend& device = job.device();
  job.budget.require(bytes_of(regression.steps + regression.batch + 1, regression.dims),
                     "the regression");
  Array errors(device, regression.steps, regression.dims);
  const Array error(device, 1, regression.dims);
  const Array samples(device, regression.batch, regression.dims);
  const Array residuals(device, 1, regression.batch);
  const NoiseBlock noise{regression.seed, Purpose::regression};
  device.noise(noise.twin(), error);
  device.axpby(1 / std::sqrt(row_moments(device, error)(1, 0)), error, 0, error);
  job.progress.begin("training");
  Throttle throttle(device.runtime());
  for (Index step = 0; step < regression.steps; ++step) {
    device.noise(noise.at(0, step * regression.dims), samples);
    device.gemm(1, error, Transpose::no, samples, Transpose::yes, 0, residuals);
    device.gemm(-regression.rate / static_cast<double>(regression.batch), residuals, Transpose::no,
                samples, Transpose::no, 1, error);
    device.copy(error, rows_of(errors, step, 1));
    throttle.end_iteration();
    job.progress.report(step + 1, regression.steps);
  }
  return errors;
}

/// By least squares on the logarithms, up to the first step that has underflowed.
double fitted_decay(const std::vector<double>& lengths) {
  const auto count = static_cast<double>(
      std::ranges::find_if(lengths, [](double length) { return length < 1e-140; }) -
      lengths.begin());
  double moment = 0;
  for (Index t = 0; static_cast<double>(t) < count; ++t) {
    moment += (static_cast<double>(t) - (count - 1) / 2) * std::log(lengths[t]);
  }
  return count < 2 ? 0 : -12 * moment / (count * (count * count - 1));
}

}  // namespace

RegressionResult train_regression(Context& context, const Regression& regression,
                                  const PcaOptions& options) {
  RegressionResult result;
  result.regression = checked(regression);
  Job job(context);
  const Array errors = train(job, result.regression);
  const RunInfo training = job.finish();

  PcaOptions analysis = options;
  analysis.verdict = true;
  static_cast<PcaResult&>(result) = pca(context, errors, analysis);
  result.input = "the regression's weights";
  result.run.timings.insert(result.run.timings.begin(), training.timings.begin(),
                            training.timings.end());
  result.decay = fitted_decay(result.step_lengths);
  const double rate = result.regression.rate;
  result.predicted_decay = -std::log1p(rate * (rate / fastest_rate(regression) - 2)) / 2;
  result.decayed_walk = simulate(context,
                                 {.steps = regression.steps,
                                  .dims = regression.dims,
                                  .decay = std::max(0.0, result.decay),
                                  .seed = regression.seed},
                                 options);
  return result;
}

}  // namespace gramscope
