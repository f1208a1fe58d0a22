#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "gramscope/context.hpp"

namespace gramscope::detail {

enum class Severity : std::uint8_t { note, warning };
enum class Topic : std::uint8_t {
  input,
  device,
  memory,
  precision,
  rounding_floor,
  ranks,
  restart,
  verdict,
  clusters
};

struct Diagnostic {
  Severity severity;
  Topic topic;
  std::string text;

  bool operator==(const Diagnostic&) const = default;
};

/// What a call has to say about how it ran. Each thing is said once.
class Log {
 public:
  void note(Topic topic, std::string text) {
    add_once(diagnostics_, {Severity::note, topic, std::move(text)});
  }
  void warn(Topic topic, std::string text) {
    add_once(diagnostics_, {Severity::warning, topic, std::move(text)});
  }
  /// Takes back all that was said about a topic.
  void drop(Topic topic) {
    std::erase_if(diagnostics_, [&](const Diagnostic& said) { return said.topic == topic; });
  }
  /// Records the type of a large product, and returns it. Float16 may be `split`.
  ElementType multiplies_in(ElementType type, bool split = false) {
    add_once(products_, {type, split});
    return type;
  }

  /// Records the files behind a source.
  void reads(const std::vector<std::string>& files);

  void write_to(RunInfo& run) const;

  Precision precision = Precision::mixed;  ///< As run.

 private:
  template <class T>
  static void add_once(std::vector<T>& all, T item) {
    if (std::ranges::count(all, item) == 0) all.push_back(std::move(item));
  }

  std::vector<Diagnostic> diagnostics_;
  std::vector<std::pair<ElementType, bool>> products_;
  std::vector<std::filesystem::path> inputs_;
};

}  // namespace gramscope::detail
