// What makes two runs the same run. Stored states depend on these names and values.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "gramscope/walk.hpp"

namespace gramscope::detail {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct Identity {
  NamedValues options;
  NamedValues files;  ///< Each input's name, with its size and time.

  template <class T>
  void add(std::string name, const T& value) {
    options.emplace_back(std::move(name), fmt::format("{}", value));
  }
};

Identity identity_of(const Source& source, const PcaOptions& options);
Identity identity_of(const Walk& walk, const PcaOptions& options);
Identity identity_of(std::span<const Walk> walks, Index repeats, const PcaOptions& options);

/// The first difference, as what follows "it". Empty if there is none.
std::string difference(const Identity& stored, const Identity& now);

/// Throws `invalid_input` on every rank unless all have the same options.
void require_agreement(const Team& team, const Identity& identity);

}  // namespace gramscope::detail
