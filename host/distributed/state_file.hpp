// The restart state on disk. docs/large-jobs.md gives its layout.
#pragma once

#include "backend/array.hpp"
#include "distributed/archive.hpp"
#include "distributed/identity.hpp"
#include "distributed/worker.hpp"
#include "io/bytes.hpp"
#include "io/output_file.hpp"

namespace gramscope::detail {

inline constexpr std::uint32_t kStateVersion = 3;

struct StateHeader {
  Identity identity;
  Index stage = 0;  ///< How many of the call's stages were finished before this one.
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

struct StoredState {
  std::uint32_t version = 0;
  StateHeader header;
  /// Gives the next of the header's `values` numbers.
  std::function<void(std::span<double>)> read;

  /// The same into a matrix in any space.
  void read_into(Backend& device, MatrixView matrix) const;
};

/// Checks the whole file. Throws `invalid_input`.
StoredState read_state(const std::filesystem::path& path);

/// Rewrites a state of an earlier format as today's. It is given the identity of the present run.
using Upgrade = std::function<void(StoredState&, const Identity&)>;

/// Removes what killed runs left of states that they were writing.
void remove_unfinished_states(const std::filesystem::path& path);

}  // namespace gramscope::detail
