#include "distributed/driver.hpp"

#include <numeric>

#include "core/options.hpp"
#include "distributed/collectives.hpp"
#include "distributed/workers.hpp"

namespace gramscope::detail {
namespace {

/// Ranks that save synchronise this often, to learn whether a save is due.
constexpr double kSyncSeconds = 1;
/// A finished sum that took longer is saved, in case the rest of the run is stopped.
constexpr double kWorthSavingSeconds = 30;

Index length_of(const std::vector<Interval>& intervals) {
  Index length = 0;
  for (const auto& [begin, end] : intervals) length += end - begin;
  return length;
}

/// The columns whose places, counted through all the intervals, lie in `wanted`.
std::vector<Interval> slice_of(const std::vector<Interval>& intervals, Interval wanted) {
  std::vector<Interval> slice;
  Index passed = 0;
  for (const auto& [begin, end] : intervals) {
    const Index from = std::max(begin, begin + wanted.first - passed);
    const Index to = std::min(end, begin + wanted.second - passed);
    if (from < to) slice.emplace_back(from, to);
    passed += end - begin;
  }
  return slice;
}

Index count_values(const std::vector<MatrixView>& parts) {
  Index count = 0;
  for (const MatrixView& part : parts) count += part.rows * part.cols;
  return count;
}

struct NotFinite {};

}  // namespace

PanelDriver::PanelDriver(Job& job, Identity identity)
    : job_(job),
      team_(job.team()),
      saves_(!job.restart().file.empty()),
      identity_(std::move(identity)) {
  // Sums of different accuracy must not be added, so it is the precision as run that counts.
  if (!job.device().traits().bfloat16_products) {
    std::ranges::replace(identity_.options, NamedValues::value_type("precision", "fast"),
                         NamedValues::value_type("precision", "mixed"));
  }
  Identity terms = identity_;
  terms.add("saves", saves_);
  require_agreement(team_, terms);
  if (team_.size > 1)
    job.log.note(Topic::ranks, fmt::format("{} ranks shared the work", team_.size));
  if (saves_) load();
}

void PanelDriver::load() {
  const std::filesystem::path& path = job_.restart().file;
  std::string header;
  if (team_.rank == 0) remove_unfinished_states(path);
  if (std::error_code error;
      team_.rank == 0 && job_.restart().resume && std::filesystem::exists(path, error)) {
    reader_.emplace(path);
    if (const std::string other = difference(reader_->header.identity, identity_); !other.empty()) {
      reject("cannot resume from {}: that run {}", path.string(), other);
    }
    header = Archive()(reader_->header, reader_->version).take();
  }
  broadcast(team_, header);
  if (header.empty()) return;
  Archive{header}(resumed_.emplace(), version_);
  stage_ = resumed_->stage;
}

ElementType PanelDriver::coarsest_products(ElementType own) const {
  const bool may_differ = (resumed_ || team_.size > 1) && job_.log.precision != Precision::float64;
  return may_differ && own == ElementType::float64 ? ElementType::float32 : own;
}

void PanelDriver::warn_not_split(const std::string& work) {
  if (team_.size > 1)
    job_.log.warn(Topic::ranks, work + " is not split, so every rank did all of it");
}

void PanelDriver::restore(PanelReducer& reducer, Index cols, bool only) {
  remaining_ = resumed_->remaining;
  job_.log.note(Topic::restart, fmt::format("resumed with {:.0f}% of {} done",
                                            100 - 100 * static_cast<double>(length_of(remaining_)) /
                                                      static_cast<double>(cols),
                                            only ? "the sum" : fmt::format("sum {}", stage_ + 1)));
  if (!reader_) return;
  const std::vector<MatrixView> parts = version_ == 1 ? reducer.sums_of_format_1() : reducer.sums();
  if (count_values(parts) != resumed_->values) {
    reject("cannot resume from {}: it has other sizes", job_.restart().file.string());
  }
  for (const MatrixView& part : parts) {
    allreduce_rows({}, job_.device(), part, [&](Index row, ConstMatrixView rows) {
      Matrix stored(rows.rows, rows.cols);
      reader_->read(stored.view());
      job_.device().copy(stored.view(), rows_of(part, row, rows.rows));
    });
  }
  reader_.reset();
}

/// Other processes may have taken memory since the plan was made. Panels are then halved.
void PanelDriver::reserve(Panels& source, PanelReducer& reducer, PanelPlan& plan) {
  const Index planned = plan.lines;
  for (;; plan.lines = round_up(plan.lines / 2, kNarrowestPanel)) {
    try {
      reducer.reserve(plan.lines);
      if (plan.workers == 0) source.reserve(plan.tiling());
      break;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::too_large || plan.lines <= kNarrowestPanel) throw;
    }
  }
  if (plan.lines == planned) return;
  job_.log.note(Topic::memory, fmt::format("memory ran short, so panels shrank from {} to {}",
                                           format_count(planned), counted(plan.lines, "column")));
}

Interval PanelDriver::share_of(int rank) const {
  const Index total = length_of(remaining_);
  const auto start = [&](Index at) {
    return total / team_.size * at + std::min(at, total % team_.size);
  };
  return {start(rank), start(rank + 1)};
}

std::string PanelDriver::save(const std::vector<MatrixView>& parts, const Sequence& sequence,
                              std::span<const double> done) {
  std::optional<StateWriter> writer;
  if (team_.rank == 0) {
    StateHeader header{identity_, stage_, {}, sequence.resume_state(), count_values(parts)};
    for (int rank = 0; rank < team_.size; ++rank) {
      const auto [begin, end] = share_of(rank);
      std::ranges::copy(slice_of(remaining_, {begin + static_cast<Index>(done[rank]), end}),
                        std::back_inserter(header.remaining));
    }
    writer.emplace(job_.restart().file, std::move(header));
  }
  for (const MatrixView& part : parts) {
    allreduce_rows(team_, job_.device(), part, [&](Index, ConstMatrixView rows) {
      if (writer) writer->add(rows);
    });
  }
  std::string failure = writer ? writer->finish() : "";
  // It also keeps the others from ending the job before the file is in place.
  broadcast(team_, failure);
  saved_ = Clock::now();
  return failure;
}

/// Saves or stops if any rank wants to. Returns whether every rank has finished.
bool PanelDriver::synchronize_ranks(const Sums& sums, const Sequence& sequence, Index done) {
  enum Flag : std::uint8_t { kSave, kStop, kWorthSaving, kFlags };
  std::vector<double> news(kFlags + team_.size);
  const SaveRequest request = job_.stop.take_request();
  news[kSave] = request != SaveRequest::none || seconds_since(saved_) >= job_.restart().interval;
  news[kStop] = request == SaveRequest::save_and_stop;
  news[kWorthSaving] = sequence.last && seconds_since(saved_) >= kWorthSavingSeconds;
  news[kFlags + team_.rank] = static_cast<double>(done);
  allreduce_sum(team_, news);
  const std::span progress = std::span(news).subspan(kFlags);
  const bool finished =
      std::reduce(progress.begin(), progress.end()) == static_cast<double>(length_of(remaining_));
  if (news[kSave] > 0 || (finished && news[kWorthSaving] > 0)) {
    const std::string failure = save(sums(), sequence, progress);
    if (news[kStop] > 0 && !failure.empty()) throw Error(ErrorKind::write_failed, failure);
    if (news[kStop] > 0) {
      throw Error(ErrorKind::interrupted, "stopped, and saved " + job_.restart().file.string() +
                                              "; " + option::resume() + " goes on from there");
    }
    // The run may still finish, and the earlier state is whole.
    if (!failure.empty()) {
      const std::string message = "a restart state was not saved: " + failure;
      job_.log.warn(Topic::restart, message);
      if (team_.rank == 0 && job_.restart().on_failure) job_.restart().on_failure(message);
    }
  }
  synchronized_ = Clock::now();
  return finished;
}

void PanelDriver::reduce(Panels& source, PanelReducer& reducer, PanelPlan plan,
                         const Sequence& sequence) {
  const Region whole = plan.whole;
  reserve(source, reducer, plan);
  remaining_ = {{whole.col, whole.col + whole.cols}};
  if (resumed_ && stage_ == resumed_->stage)
    restore(reducer, whole.cols, stage_ == 0 && sequence.last);

  Workers workers(source, reducer, plan);
  // Workers fetch their own panels.
  EmptyPanels regions(whole.rows, whole.cols);
  Panels& feed = plan.workers > 0 ? regions : source;
  const Sums sums = [&] {
    std::vector<MatrixView> all = reducer.sums();
    workers.merge_into(all);
    return all;
  };

  const Interval share = share_of(team_.rank);
  const Index own = share.second - share.first;
  const double period = team_.size > 1 ? std::min(kSyncSeconds, job_.restart().interval) : 0;
  Throttle throttle(job_.device().runtime());
  Index done = 0;
  const Visit add = [&](Region region, ConstMatrixView panel) {
    {
      const ProgressMeter::Subrange subrange(job_.progress, done, region.cols, own);
      if (!(plan.workers > 0 ? workers.add(region) : reducer.add(region, panel))) throw NotFinite{};
    }
    throttle.end_iteration();
    job_.progress.report(done += region.cols, own);
    if (saves_ && done < own &&
        (job_.stop.save_requested() || seconds_since(synchronized_) >= period))
      synchronize_ranks(sums, sequence, done);
  };
  if (saves_) job_.stop.can_save = true;
  try {
    for (const auto& [begin, end] : slice_of(remaining_, share)) {
      feed.for_each(Tiling::by_columns({0, begin, whole.rows, end - begin},
                                       plan.lines * plan.panels_per_call),
                    add);
    }
  } catch (const NotFinite&) {
    source.check_unchanged();
    reject_non_finite(job_.backends, job_.progress, source, plan.over(source.whole()).tiling());
  }
  source.check_unchanged();
  while (saves_ && !synchronize_ranks(sums, sequence, done)) job_.stop.check();
  if (saves_) job_.stop.can_save = false;
  if (team_.size > 1 || plan.workers > 0) {
    for (const MatrixView& part : sums()) allreduce_sum(team_, job_.device(), part);
  }
  ++stage_;
}

}  // namespace gramscope::detail
