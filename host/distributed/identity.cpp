#include "distributed/identity.hpp"

#include <sys/stat.h>

#include <map>

#include "core/arithmetic.hpp"
#include "core/options.hpp"
#include "distributed/collectives.hpp"
#include "io/bytes.hpp"
#include "io/packing.hpp"

namespace gramscope::detail {

std::string digest(std::string_view bytes) { return fmt::format("{:08x}", checksum(bytes)); }

std::string digest(const NamedValues& values) {
  std::string text;
  for (const auto& [name, value] : values) text += name + "=" + value + ";";
  return digest(text);
}

NamedValues stamps_of(const std::vector<std::string>& files) {
  std::map<std::filesystem::path, std::string> stamps;
  for (const std::string& name : files) {
    const std::filesystem::path path = split_key(name).first;
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
      stamps[path] =
          fmt::format("{} {}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
  }
  NamedValues named;
  for (const auto& [path, stamp] : stamps) {
    const bool nested = stamps.begin()->first.parent_path() != stamps.rbegin()->first.parent_path();
    named.emplace_back(nested ? path.parent_path().filename() / path.filename() : path.filename(),
                       stamp);
  }
  return named;
}

Identity identity_of(const char* command, const PcaOptions& options, const Traits& device) {
  Identity identity;
  identity.add("command", command);
  // Sums of different accuracy must not be added, so it is the mode as run that counts.
  identity.add("precision", name_of(supported_precision(device, options.precision)));
  identity.add("components", options.components);
  identity.add("spectrum", options.spectrum == Spectrum::full ? "full" : "top");
  return identity;
}

std::string difference(const Identity& stored, const Identity& now) {
  const auto [before, after] = std::ranges::mismatch(stored.options, now.options);
  const bool same_options = before == stored.options.end() && after == now.options.end();
  const bool same_command = before != stored.options.begin();
  const auto [was, is] = std::ranges::mismatch(stored.files, now.files);
  if (same_command && was != stored.files.end()) {
    const bool still_read =
        std::ranges::count(now.files, was->first, &NamedValues::value_type::first) > 0;
    if (!still_read) return "read " + quote(was->first) + ", which this run does not";
    if (is->first == was->first) return "read " + quote(was->first) + ", which has changed since";
  }
  if (same_command && is != now.files.end()) return "did not read " + quote(is->first);
  if (same_options) return "";
  if (before == stored.options.end() || after == now.options.end()) return "had other options";
  return fmt::format("had {} {}, not {}", before->first, before->second, after->second);
}

void require_agreement(const Team& team, const Identity& identity) {
  if (team.size == 1) return;
  // Copies of a file on different nodes may differ in their times.
  const auto [least, most] =
      std::ranges::minmax(allgather(team, checksum(digest(identity.options))));
  if (least != most) {
    reject("the ranks differ in their options, or see different inputs");
  }
}

}  // namespace gramscope::detail
