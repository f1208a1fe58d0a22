#include "share/shared_sum.hpp"

#include <numeric>

#include "core/team.hpp"

namespace gramscope::detail {
namespace {

/// Ranks that save meet this often, to learn whether a save is due.
constexpr double kMeetingSeconds = 1;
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

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

SharedSum::SharedSum(Job& job, Identity identity)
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
  if (team_.size > 1) job.run.notes.push_back(fmt::format("{} ranks shared the work", team_.size));
  if (saves_) load();
}

void SharedSum::load() {
  const std::filesystem::path& path = job_.restart().file;
  std::string header;
  if (team_.rank == 0) remove_unfinished_states(path);
  if (std::error_code error;
      team_.rank == 0 && job_.restart().resume && std::filesystem::exists(path, error)) {
    reader_.emplace(path);
    if (const std::string other = difference(reader_->header.identity, identity_); !other.empty()) {
      reject("cannot resume from {}: that run {}", path.string(), other);
    }
    header = Archive()(reader_->header).take();
  }
  broadcast(team_, header);
  if (header.empty()) return;
  Archive{header}(resumed_.emplace());
  stage_ = resumed_->stage;
}

ElementType SharedSum::coarsest_products(ElementType own) const {
  const bool may_differ = (resumed_ || team_.size > 1) && job_.run.precision != Precision::float64;
  return may_differ && own == ElementType::float64 ? ElementType::float32 : own;
}

void SharedSum::note_unshared(const std::string& work) {
  if (team_.size > 1)
    job_.run.warnings.push_back(work + " is not split, so every rank did all of it");
}

void SharedSum::restore(const ColumnSum& sum) {
  remaining_ = resumed_->remaining;
  job_.run.notes.push_back(fmt::format(
      "resumed with {:.0f}% of {} done",
      100 - 100 * static_cast<double>(length_of(remaining_)) / static_cast<double>(sum.region.cols),
      stage_ == 0 && sum.last ? "the sum" : fmt::format("sum {}", stage_ + 1)));
  if (!reader_) return;
  const std::vector<MatrixView> parts = sum.parts();
  if (count_values(parts) != resumed_->values) {
    reject("cannot resume from {}: it has other sizes", job_.restart().file.string());
  }
  for (const MatrixView& part : parts) {
    for_each_summed({}, job_.device(), part, [&](Index row, ConstMatrixView rows) {
      Matrix stored(rows.rows, rows.cols);
      reader_->read(stored.view());
      job_.device().copy(stored.view(), rows_of(part, row, rows.rows));
    });
  }
  reader_.reset();
}

Index SharedSum::prepare(const ColumnSum& sum) {
  constexpr Index kNarrowest = 16;
  for (Index width = sum.width;; width = round_up(width / 2, kNarrowest)) {
    try {
      sum.prepare(Tiling::by_columns(sum.region, width));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::too_large || width <= kNarrowest) throw;
      continue;
    }
    if (width < sum.width) {
      job_.run.notes.push_back(fmt::format("memory ran short, so panels shrank from {} to {}",
                                           format_count(sum.width), counted(width, "column")));
    }
    return width;
  }
}

Interval SharedSum::share_of(int rank) const {
  const Index total = length_of(remaining_);
  const auto start = [&](Index at) {
    return total / team_.size * at + std::min(at, total % team_.size);
  };
  return {start(rank), start(rank + 1)};
}

std::string SharedSum::save(const ColumnSum& sum, std::span<const double> done) {
  const std::vector<MatrixView> parts = sum.parts();
  std::optional<StateWriter> writer;
  if (team_.rank == 0) {
    StateHeader header{identity_, stage_, {}, sum.memo(), count_values(parts)};
    for (int rank = 0; rank < team_.size; ++rank) {
      const auto [begin, end] = share_of(rank);
      std::ranges::copy(slice_of(remaining_, {begin + static_cast<Index>(done[rank]), end}),
                        std::back_inserter(header.remaining));
    }
    writer.emplace(job_.restart().file, std::move(header));
  }
  for (const MatrixView& part : parts) {
    for_each_summed(team_, job_.device(), part, [&](Index, ConstMatrixView rows) {
      if (writer) writer->add(rows);
    });
  }
  std::string failure = writer ? writer->finish() : "";
  // It also keeps the others from ending the job before the file is in place.
  broadcast(team_, failure);
  saved_ = Clock::now();
  return failure;
}

/// Returns whether every rank has finished.
bool SharedSum::meet(const ColumnSum& sum, Index done) {
  enum Flag : std::uint8_t { kSave, kStop, kWorthSaving, kFlags };
  std::vector<double> news(kFlags + team_.size);
  const SaveRequest request = std::exchange(job_.request, SaveRequest::none);
  news[kSave] = request != SaveRequest::none || seconds_since(saved_) >= job_.restart().interval;
  news[kStop] = request == SaveRequest::save_and_stop;
  news[kWorthSaving] = sum.last && seconds_since(saved_) >= kWorthSavingSeconds;
  news[kFlags + team_.rank] = static_cast<double>(done);
  sum_over(team_, news);
  const std::span progress = std::span(news).subspan(kFlags);
  const bool finished =
      std::reduce(progress.begin(), progress.end()) == static_cast<double>(length_of(remaining_));
  if (news[kSave] > 0 || (finished && news[kWorthSaving] > 0)) {
    const std::string failure = save(sum, progress);
    if (news[kStop] > 0 && !failure.empty()) throw Error(ErrorKind::write_failed, failure);
    if (news[kStop] > 0) {
      throw Error(ErrorKind::interrupted, "stopped, and saved " + job_.restart().file.string() +
                                              "; --resume goes on from there");
    }
    // The run may still finish, and the earlier state is whole.
    const std::string warning = "a restart state was not saved: " + failure;
    if (!failure.empty() && std::ranges::count(job_.run.warnings, warning) == 0) {
      job_.run.warnings.push_back(warning);
    }
  }
  met_ = Clock::now();
  return finished;
}

void SharedSum::run(const ColumnSum& sum) {
  const Region region = sum.region;
  remaining_ = {{region.col, region.col + region.cols}};
  if (resumed_ && stage_ == resumed_->stage) restore(sum);
  const Index width = prepare(sum);
  const Interval share = share_of(team_.rank);
  const Index own = share.second - share.first;
  const double period = team_.size > 1 ? std::min(kMeetingSeconds, job_.restart().interval) : 0;
  if (saves_) job_.can_save = true;
  Index done = 0;
  const Advance advance = [&](Index count) {
    done += count;
    job_.report(static_cast<double>(done) / static_cast<double>(own));
    if (saves_ && done < own &&
        (job_.request != SaveRequest::none || seconds_since(met_) >= period)) {
      meet(sum, done);
    }
  };
  for (const auto& [begin, end] : slice_of(remaining_, share)) {
    sum.add(Tiling::by_columns({0, begin, region.rows, end - begin}, width), advance);
  }
  while (saves_ && !meet(sum, done)) job_.check_interrupt();
  if (saves_) job_.can_save = false;
  if (team_.size > 1) {
    for (const MatrixView& part : sum.parts()) sum_over(team_, job_.device(), part);
  }
  ++stage_;
}

}  // namespace gramscope::detail
