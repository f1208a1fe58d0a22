#include <cmath>

#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "gramscope/stages.hpp"
#include "pca/gram.hpp"
#include "stages/staged.hpp"

namespace gramscope {

using namespace detail;

namespace {

/// X Xᵀ without centring or whitening.
class UncentredReducer final : public PanelReducer {
 public:
  UncentredReducer(Backend& device, Index rows, ElementType products)
      : device_(device), rows_(rows), products_(products) {}

  static PanelCost cost(Index rows, ElementType products) {
    return {2 * bytes_of(rows, rows), static_cast<double>(rows * size_of(products))};
  }

  void reserve(Index width) override {
    if (!lookahead_) {
      sum_ = Array::zeros(device_, rows_, rows_);
      part_ = Array::zeros(device_, rows_, rows_);
      moments_ = Array(device_, 2, rows_);
      lookahead_.emplace(device_);
    }
    if (rounded_.cols == width) return;
    lookahead_->flush();
    rounded_ = {};
    rounded_ = Array::panel(device_, rows_, width, products_);
  }

  bool add(Region /*region*/, ConstMatrixView panel) override {
    device_.zero(moments_);
    device_.add_row_moments(panel, moments_);
    const double squares = lookahead_->sums_of(rows_of(moments_, 1, 1))[0];
    if (!std::isfinite(squares) || squares < 1e-290) return std::isfinite(squares);
    const double scale = unit_scale(squares);
    const MatrixView scaled = cols_of(rounded_, 0, panel.cols);
    device_.axpby(scale, panel, 0, scaled);
    lookahead_->defer([this, scaled, scale] {
      device_.product(scaled, scaled, {.lower = true}, part_);
      device_.axpby(1 / scale / scale, part_, 1, sum_);
    });
    return true;
  }

  std::vector<MatrixView> sums() override {
    lookahead_->flush();
    device_.symmetrize(sum_, nullptr, nullptr);
    return {sum_};
  }

 private:
  Backend& device_;
  Index rows_;
  ElementType products_;
  Array sum_, part_, moments_, rounded_;
  std::optional<Lookahead> lookahead_;
};

/// The largest relative error of rounding to a type.
double unit_roundoff(ElementType type) {
  if (is_wide(type)) return type == ElementType::float64 ? 0x1p-53 : 0x1p-24;
  return type == ElementType::float16 ? 0x1p-11 : 0x1p-8;
}

/// Entries that each err by up to `share` of √(Gᵢᵢ Gⱼⱼ) move no eigenvalue by more than that share
/// of the trace.
ErrorBound from_entries(double share, double trace) { return {.absolute = share * trace}; }

/// The last that the envelope tried, which is the tightest for the leading eigenvalues.
ErrorBound best_of(const std::vector<ErrorBound>& bounds) {
  return bounds.empty() ? ErrorBound{.absolute = INFINITY} : bounds.back();
}

}  // namespace

struct GramAccumulator::State {
  Context& context;
  Index rows;
  bool centred;
  Precision precision = Precision::mixed;  ///< As run.
  ElementType products = ElementType::float64;
  PanelPlan plan = {};
  std::unique_ptr<PanelReducer> reducer = {};

  void clear(Backend& device) {
    if (centred) {
      reducer = std::make_unique<GramReducer>(device, rows, products,
                                              products == ElementType::float64
                                                  ? GramReducer::Moments::none
                                                  : GramReducer::Moments::steps);
    } else {
      reducer = std::make_unique<UncentredReducer>(device, rows, products);
    }
  }
};

GramAccumulator::GramAccumulator(Context& context, Index rows, const GramOptions& options)
    : state_(new State{context, rows, options.centred}) {
  constexpr Index kWidestPanel = Index{1} << 16;
  if (rows < (options.centred ? 2 : 1))
    reject("a Gram matrix cannot have {}", counted(rows, "row"));
  Job job(context);
  State& state = *state_;
  const Arithmetic arithmetic = data_arithmetic(job.hardware(), options.precision);
  state.precision = arithmetic.precision;
  state.products = arithmetic.product;
  if (options.centred && state.precision == Precision::mixed) state.products = ElementType::float64;
  state.clear(job.device());
  PanelCost cost =
      (options.centred ? GramReducer::cost : UncentredReducer::cost)(rows, state.products);
  job.budget.require(cost.fixed_bytes, "a Gram matrix of " + counted(rows, "row"));
  // A panel may come from the host.
  cost.line_bytes += bytes_of(2, rows);
  state.plan = plan_panels({rows, kWidestPanel}, cost, job.hardware());
  state.reducer->reserve(state.plan.lines);
}

GramAccumulator::GramAccumulator(GramAccumulator&&) noexcept = default;
GramAccumulator& GramAccumulator::operator=(GramAccumulator&&) noexcept = default;
GramAccumulator::~GramAccumulator() = default;

void GramAccumulator::add(ConstMatrixView panel) {
  State& state = *state_;
  Job job(state.context);
  const std::unique_ptr<Panels> panels = panels_of(job.backends, panel);
  if (panel.rows != state.rows) reject("a panel needs {} rows, not {}", state.rows, panel.rows);
  if (panel.cols == 0) return;
  try {
    Driver driver = Driver::alone(job);
    reduce_panels(job, driver, *panels, *state.reducer, state.plan.over(panels->whole()));
  } catch (...) {
    state.clear(job.device());
    throw;
  }
}

GramError GramAccumulator::finish(MatrixView out) {
  State& state = *state_;
  Job job(state.context);
  Backend& device = job.device();
  job.backends.check_view(out, "the Gram matrix");
  if (out.rows != state.rows || out.cols != state.rows) {
    reject("the Gram matrix is {0} × {0}, not {1} × {2}", state.rows, out.rows, out.cols);
  }
  state.reducer->reserve(state.plan.lines);
  ErrorBound error;
  double trace = 0;
  if (state.centred) {
    CentredGram gram = static_cast<GramReducer&>(*state.reducer).finish(state.products);
    establish_errors(job, Driver::alone(job), gram, state.precision, true);
    trace = trace_of(device, gram.matrix);
    error = best_of(gram.errors);
    transfer(device, gram.matrix, out);
  } else {
    const MatrixView sum = state.reducer->sums()[0];
    trace = trace_of(device, sum);
    error = from_entries(trace_tolerance(state.products), trace);
    transfer(device, sum, out);
    state.clear(device);
  }
  device.runtime().synchronize();
  // The trace stands in for the largest eigenvalue, which is not known here.
  error = error + float64_error(trace, false) + from_entries(unit_roundoff(out.type), trace);
  return {error.relative, error.absolute};
}

}  // namespace gramscope
