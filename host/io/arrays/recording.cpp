#include "io/arrays/recording.hpp"

#include <cmath>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/packing.hpp"

namespace gramscope::detail {
namespace {

constexpr std::uint32_t kRecordingVersion = 1;
constexpr Index kFixedHeaderBytes = 40;

}  // namespace

std::string RecordingHeader::encode() const {
  std::string bytes(kRecordingMagic);
  pack(bytes, kRecordingVersion);
  pack(bytes, layout);
  pack(bytes, seed);
  pack(bytes, dims);
  pack(bytes, width());
  bytes += raw_bytes(start);
  pack(bytes, checksum(bytes));
  return bytes;
}

bool RecordingHeader::are_same_weights(std::span<const float> one,
                                       std::span<const float> other) const {
  double gap = 0;
  double rounding = 0;
  for (Index at = 0; at < width(); ++at) {
    gap += std::abs(static_cast<double>(one[at]) - other[at]);
    // Another device adds in another order, which may move a last bit.
    rounding += 1e-8 * std::abs(other[at]) + 1e-13 * std::abs(start[at] + other[at]);
  }
  return std::isfinite(gap) && gap <= rounding;
}

std::string encode_record(Index step, std::span<const float> displacement) {
  std::string bytes;
  pack(bytes, step);
  bytes += raw_bytes(displacement);
  pack(bytes, checksum(bytes));
  return bytes;
}

void Recording::read_header() {
  if (!is_recording(*bytes_)) reject("{} is not a recording", bytes_->name());
  const std::string fixed = bytes_->text(0, kFixedHeaderBytes);
  std::string_view rest = std::string_view(fixed).substr(kRecordingMagic.size());
  if (const auto version = unpack<std::uint32_t>(rest); version != kRecordingVersion) {
    reject("{} is a recording of format {}, but this gramscope reads format {}; update it",
           bytes_->name(), version, kRecordingVersion);
  }
  header_.layout = unpack<std::uint32_t>(rest);
  header_.seed = unpack<std::uint64_t>(rest);
  header_.dims = unpack<Index>(rest);
  const auto width = unpack<Index>(rest);
  if (width < 1 || width > kWidestSketch ||
      !is_sealed(bytes_->text(0, kFixedHeaderBytes + 8 * width + 4))) {
    reject("the header of the recording {} is damaged", bytes_->name());
  }
  header_.start.resize(width);
  bytes_->read(kFixedHeaderBytes, 8 * width, header_.start.data());
  end_ = kFixedHeaderBytes + 8 * width + 4;
}

Recording::Recording(SharedBytes bytes) : bytes_(std::move(bytes)) {
  read_header();
  const Index size = 8 + 4 * header_.width() + 4;
  Index damaged = 0;
  Index superseded = 0;
  for (; end_ + size <= bytes_->size(); end_ += size) {
    const std::string record = bytes_->text(end_, size);
    std::string_view rest = record;
    const auto step = unpack<Index>(rest);
    if (!is_sealed(record) || step < 0) {
      ++damaged;
      continue;
    }
    for (; !steps_.empty() && steps_.back() >= step; ++superseded) {
      steps_.pop_back();
      offsets_.pop_back();
    }
    steps_.push_back(step);
    offsets_.push_back(end_ + 8);
  }
  notes_.push_back(
      fmt::format("the rows are sketches of {} in {} numbers, so eigenvalues are estimates",
                  counted(header_.dims, "parameter"), format_count(header_.width())));
  if (superseded > 0) {
    notes_.push_back(
        fmt::format("left out {} that a resumed run went back on", counted(superseded, "record")));
  }
  if (end_ < bytes_->size()) notes_.emplace_back("left out the last record, which is unfinished");
  if (damaged > 0) {
    warnings_.push_back(
        fmt::format("left out {} of {}", counted(damaged, "damaged record"), bytes_->short_name()));
  }
}

void Recording::read(Index first_row, Index first_col, MatrixView out) const {
  for (Index row = 0; row < out.rows; ++row) {
    bytes_->read(offsets_[first_row + row] + 4 * first_col, 4 * out.cols, out.row<float>(row));
  }
}

std::vector<double> Recording::squared_norms() const {
  std::vector<double> norms(rows());
  std::vector<float> displacement(cols());
  for (Index row = 0; row < rows(); ++row) {
    read(row, 0, view_of(displacement.data(), 1, cols()));
    for (Index col = 0; col < cols(); ++col) {
      const double value = header_.start[col] + displacement[col];
      norms[row] += value * value;
    }
  }
  return norms;
}

std::string Recording::locate(Index row, Index /*col*/) const {
  return fmt::format("{} at step {}", name(), steps_[row]) +
         (row > 0 ? "; use " + option::range(fmt::format(":{}", steps_[row - 1])) : "");
}

}  // namespace gramscope::detail
