#include <cmath>

#include "core/products.hpp"
#include "core/text.hpp"
#include "gramscope/stages.hpp"
#include "pca/gram.hpp"
#include "stages/staged.hpp"

namespace gramscope {

using namespace detail;

struct GramAccumulator::State {
  Context& context;
  Index rows;
  bool centred;
  ElementType products = ElementType::float64;
  Index width = 0;
  std::optional<WhitenedSum> whitened = {};
  /// Without centring: the sum, and a panel rounded to `products` with its product and moments.
  Array sum = {}, rounded = {}, part = {}, moments = {};
  std::optional<Lookahead> lookahead = {};

  void start(Backend& device) {
    if (centred) {
      whitened.emplace(device, rows, products).reserve(width);
    } else {
      lookahead.emplace(device);
      device.zero(sum);
    }
  }

  bool add_plain(Backend& device, ConstMatrixView panel) {
    device.zero(moments);
    device.add_row_moments(panel, moments);
    const double squares = lookahead->sums_of(rows_of(moments, 1, 1))[0];
    if (!std::isfinite(squares) || squares < 1e-290) return std::isfinite(squares);
    // A power of two brings any data into float32's range, exactly.
    const double scale = std::ldexp(1.0, -std::ilogb(squares) / 2);
    const MatrixView scaled = cols_of(rounded, 0, panel.cols);
    device.combine(scale, panel, 0, scaled);
    lookahead->hold_back([this, &device, scaled, scale] {
      device.product(scaled, scaled, {.lower = true}, part);
      device.combine(1 / scale / scale, part, 1, sum);
    });
    return true;
  }
};

GramAccumulator::GramAccumulator(Context& context, Index rows, const GramOptions& options)
    : state_(new State{context, rows, options.centred}) {
  if (rows < (options.centred ? 2 : 1))
    reject("a Gram matrix cannot have {}", counted(rows, "row"));
  Job job(context);
  Backend& device = job.device();
  State& state = *state_;
  state.products = choose_products(job, options.precision);
  job.require(WhitenedSum::fixed_bytes(rows), "a Gram matrix of " + counted(rows, "row"));
  // The last term is for a panel that comes from the host.
  state.width = job.panel_size(Index{1} << 16,
                               WhitenedSum::column_bytes(rows, state.products) + bytes_of(2, rows),
                               WhitenedSum::fixed_bytes(rows));
  if (!options.centred) {
    state.sum = Array(device, rows, rows);
    state.part = Array::zeros(device, rows, rows);
    state.rounded = Array::panel(device, rows, state.width, state.products);
    state.moments = Array(device, 2, rows);
  }
  state.start(device);
}

GramAccumulator::GramAccumulator(GramAccumulator&&) noexcept = default;
GramAccumulator& GramAccumulator::operator=(GramAccumulator&&) noexcept = default;
GramAccumulator::~GramAccumulator() = default;

void GramAccumulator::add(ConstMatrixView panel) {
  State& state = *state_;
  Job job(state.context);
  const std::unique_ptr<Panels> panels = panels_of(job, panel);
  if (panel.rows != state.rows) reject("a panel needs {} rows, not {}", state.rows, panel.rows);
  if (panel.cols == 0) return;
  try {
    for_each_finite(job, *panels, Tiling::by_columns(panels->whole(), state.width),
                    [&](Region, ConstMatrixView part) {
                      return state.centred ? state.whitened->add(part)
                                           : state.add_plain(job.device(), part);
                    });
  } catch (...) {
    state.start(job.device());
    throw;
  }
}

void GramAccumulator::finish(MatrixView out) {
  State& state = *state_;
  Job job(state.context);
  Backend& device = job.device();
  job.check_view(out, "the Gram matrix");
  if (out.rows != state.rows || out.cols != state.rows) {
    reject("the Gram matrix is {0} × {0}, not {1} × {2}", state.rows, out.rows, out.cols);
  }
  if (state.centred) {
    transfer(device, state.whitened->finish(state.products).matrix, out);
  } else {
    state.lookahead->flush();
    device.symmetrize(state.sum, nullptr, nullptr);
    transfer(device, state.sum, out);
    state.start(device);
  }
  device.wait();
}

}  // namespace gramscope
