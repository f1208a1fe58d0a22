#include "distributed/workers.hpp"

#include <omp.h>

#include <atomic>

namespace gramscope::detail {

Workers::Workers(const Panels& source, const PanelReducer& reducer, const PanelPlan& plan)
    : source_(source), width_(plan.lines), workers_(plan.workers) {
  for (auto& [backend, own, buffer] : workers_) {
    own = reducer.clone(backend);
    own->reserve(width_);
    buffer = Array::panel(backend, plan.whole.rows, width_, source.type());
  }
}

bool Workers::add(Region region) {
  const Index count = std::ssize(workers_);
  const Tiling tiling = Tiling::by_columns(region, width_);
  std::vector<std::exception_ptr> failures(count);
  std::atomic<bool> finite = true;
#pragma omp parallel for
  for (Index number = 0; number < count; ++number) {
    omp_set_num_threads(1);
    const Worker& worker = workers_[number];
    try {
      for (Index at = tiling.count() * number / count;
           at < tiling.count() * (number + 1) / count && finite; ++at) {
        const Region part = tiling[at];
        if (!worker.reducer->add(part, source_.fetch(part, cols_of(worker.buffer, 0, part.cols))))
          finite = false;
      }
    } catch (...) {
      failures[number] = std::current_exception();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return finite;
}

void Workers::merge_into(const std::vector<MatrixView>& sums) {
  for (Worker& worker : workers_) {
    const std::vector<MatrixView> own = worker.reducer->sums();
    for (std::size_t at = 0; at < sums.size(); ++at) {
      worker.backend.axpby(1, own[at], 1, sums[at]);
      worker.backend.zero(own[at]);
    }
  }
}

}  // namespace gramscope::detail
