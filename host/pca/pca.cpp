#include "gramscope/pca.hpp"

#include "pca/components.hpp"

namespace gramscope {
namespace {

using namespace detail;

Components wide_components(Job& job, Panels& panels, const PcaOptions& options) {
  const Region whole = panels.whole();
  const ElementType products = job.choose_products(options.precision);
  const double fixed = WhitenedSum::fixed_bytes(whole.rows);
  check_pca_job(job, whole.rows, whole.cols, options, fixed);
  const double column_bytes = WhitenedSum::column_bytes(whole.rows, products) +
                              static_cast<double>(whole.rows * panels.bytes_per_entry());
  const Tiling tiling = Tiling::by_columns(whole, job.panel_size(whole.cols, column_bytes, fixed));

  job.begin("gram");
  CentredGram gram;
  {
    WhitenedSum sum(job.device(), whole.rows, tiling.width(), products);
    struct NotFinite {};
    try {
      panels.for_each(tiling, [&](Region region, ConstMatrixView panel) {
        if (!sum.add(panel)) throw NotFinite{};
        job.report(static_cast<double>(region.col + region.cols) / static_cast<double>(whole.cols));
      });
    } catch (const NotFinite&) {
      reject_non_finite(job, panels, tiling);
    }
    gram = sum.finish();
  }
  return components_of(job, gram, whole.cols, options);
}

PcaResult analyse(Job& job, Panels& panels, std::string input, const PcaOptions& options) {
  const bool tall = panels.whole().rows > panels.whole().cols;
  return {tall ? tall_components(job, panels, options) : wide_components(job, panels, options),
          std::move(input), options, job.finish()};
}

}  // namespace

PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options) {
  Job job(context);
  return analyse(job, *panels_of(job, data), "the matrix", options);
}

PcaResult pca(Context& context, const Source& source, const PcaOptions& options) {
  Job job(context);
  job.run.notes = source.notes();
  return analyse(job, *panels_of(job, source), source.name(), options);
}

}  // namespace gramscope
