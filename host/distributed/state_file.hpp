// The restart state on disk. docs/large-jobs.md gives its layout.
#pragma once

#include "distributed/archive.hpp"
#include "distributed/identity.hpp"
#include "io/bytes.hpp"
#include "io/output_file.hpp"

namespace gramscope::detail {

/// From the first to before the second.
using Interval = std::pair<Index, Index>;

struct StateHeader {
  Identity identity;
  Index stage = 0;  ///< How many of the call's reductions were finished before this one.
  std::vector<Interval> remaining;
  std::string resume_state;  ///< What those left.
  Index values = 0;          ///< How many numbers follow.
};

inline void visit_fields(Archive& archive, StateHeader& header) {
  archive(header.identity.options, header.identity.files, header.stage, header.remaining,
          header.resume_state, header.values);
}

/// Takes the place of an earlier state only when it is whole. A failure is kept until `finish`,
/// because the other ranks go on sending.
class StateWriter {
 public:
  StateWriter(const std::filesystem::path& path, StateHeader header);
  void add(ConstMatrixView contiguous);
  /// Returns why it failed, or nothing.
  std::string finish();

 private:
  void attempt(const std::function<void()>& step);
  void append(std::string_view bytes);

  std::optional<OutputFile> file_;
  Index size_ = 0;
  std::uint32_t checksum_ = 0;
  std::string failure_;
};

class StateReader {
 public:
  /// Checks the whole file. Throws `invalid_input`.
  explicit StateReader(const std::filesystem::path& path);
  /// The next numbers.
  void read(MatrixView contiguous);

  std::uint32_t version = 0;
  StateHeader header;

 private:
  SharedBytes bytes_;
  Index position_ = 0;
};

/// Removes what killed runs left of states that they were writing.
void remove_unfinished_states(const std::filesystem::path& path);

}  // namespace gramscope::detail
