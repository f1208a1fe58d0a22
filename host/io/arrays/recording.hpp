// The file that a `Recorder` appends to. docs/formats.md gives its layout.
#pragma once

#include <span>
#include <vector>

#include "gramscope/source.hpp"
#include "io/bytes.hpp"

namespace gramscope::detail {

inline constexpr std::string_view kRecordingMagic = "\x89GRAMREC";
inline constexpr Index kWidestSketch = Index{1} << 22;

inline bool is_recording(const Bytes& bytes) {
  return bytes.head(std::ssize(kRecordingMagic)) == kRecordingMagic;
}

struct RecordingHeader {
  std::uint64_t seed = 0;
  Index dims = 0;
  std::uint32_t layout = 0;   ///< A checksum of the sizes of the tensors, in order.
  std::vector<double> start;  ///< The sketch of the parameters at step 0.

  Index width() const { return std::ssize(start); }
  std::string encode() const;
  /// Whether two displacements from `start` differ by no more than rounding.
  bool are_same_weights(std::span<const float> one, std::span<const float> other) const;
};

std::string encode_record(Index step, std::span<const float> displacement);

/// The sound records that no later one has superseded, as rows.
class Recording : public Source {
 public:
  /// Reads the whole file once, for its checksums. Throws `invalid_input`.
  explicit Recording(SharedBytes bytes);

  Index rows() const override { return std::ssize(steps_); }
  Index cols() const override { return header_.width(); }
  ElementType type() const override { return ElementType::float32; }
  std::string name() const override { return bytes_->short_name(); }
  std::vector<std::string> files() const override { return {bytes_->name()}; }
  std::vector<Index> steps() const override { return steps_; }
  std::vector<std::string> notes() const override { return notes_; }
  std::vector<std::string> warnings() const override { return warnings_; }
  void read(Index first_row, Index first_col, MatrixView out) const override;
  std::vector<double> squared_norms() const override;
  std::string locate(Index row, Index col) const override;

  const RecordingHeader& header() const { return header_; }
  /// Where the next record belongs: after the last whole one.
  Index end() const { return end_; }

 private:
  void read_header();

  SharedBytes bytes_;
  RecordingHeader header_;
  std::vector<Index> steps_;
  std::vector<Index> offsets_;
  std::vector<std::string> notes_;
  std::vector<std::string> warnings_;
  Index end_ = 0;
};

}  // namespace gramscope::detail
