// What makes two runs the same run. Stored states depend on these names and values.
#pragma once

#include <string>
#include <vector>

#include "backend/traits.hpp"
#include "core/text.hpp"
#include "gramscope/pca.hpp"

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

/// Sizes and times. A checkpoint's file is known by its folder too, so the run as a whole may move.
NamedValues stamps_of(const std::vector<std::string>& files);

/// The options that every command has.
Identity identity_of(const char* command, const PcaOptions& options, const Traits& device);

/// A short stand-in for a value that is too long to store.
std::string digest(std::string_view bytes);
std::string digest(const NamedValues& values);

/// The first difference, as what follows "it". Empty if there is none.
std::string difference(const Identity& stored, const Identity& now);

/// Throws `invalid_input` on every rank unless all have the same options.
void require_agreement(const Team& team, const Identity& identity);

}  // namespace gramscope::detail
