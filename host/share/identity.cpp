#include "share/identity.hpp"

#include <sys/stat.h>

#include <map>

#include "core/team.hpp"
#include "io/bytes.hpp"
#include "io/packing.hpp"
#include "walk/derived.hpp"

namespace gramscope::detail {
namespace {

std::string digest(std::string_view bytes) { return fmt::format("{:08x}", checksum(bytes)); }

std::string digest(const NamedValues& values) {
  std::string text;
  for (const auto& [name, value] : values) text += name + "=" + value + ";";
  return digest(text);
}

Identity started(const char* command, const PcaOptions& options) {
  constexpr std::array kPrecisions{"double", "mixed", "fast"};
  Identity identity;
  identity.add("command", command);
  identity.add("precision", kPrecisions.at(static_cast<std::size_t>(options.precision)));
  identity.add("components", options.components);
  identity.add("spectrum", options.spectrum == Spectrum::full ? "full" : "top");
  return identity;
}

void add_walk(Identity& identity, const Walk& walk) {
  const Noise& noise = walk.noise;
  const Curvatures& curvatures = walk.curvatures;
  const std::span covariance(noise.covariance.data(),
                             noise.covariance.rows() * noise.covariance.cols());
  identity.add("steps", walk.steps);
  identity.add("dims", walk.dims);
  identity.add("alpha", walk.alpha);
  identity.add("momentum", walk.momentum);
  identity.add("drift", walk.drift);
  identity.add("decay", walk.decay);
  identity.add("seed", walk.seed);
  identity.add("repeat", walk.repeat);
  identity.add("noise", fmt::format("{}:{}", name_of(noise.law), noise.degrees));
  identity.add("covariance",
               fmt::format("{} {}{}", covariance_name(noise), digest(raw_bytes(noise.variances)),
                           digest(raw_bytes(covariance))));
  identity.add("curvatures", fmt::format("{}:{},{} {}", name_of(curvatures), curvatures.low,
                                         curvatures.high, digest(raw_bytes(curvatures.values))));
  identity.add("start", walk.start_on_sphere ? "sphere" : fmt::format("{}", walk.start));
  identity.add("method", walk.method == Method::wishart ? "wishart" : "direct");
}

/// A checkpoint's file is known by its folder too, so the run as a whole may move.
NamedValues stamps_of(const Source& source) {
  std::map<std::filesystem::path, std::string> stamps;
  for (const std::string& name : source.files()) {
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

}  // namespace

Identity identity_of(const Source& source, const PcaOptions& options) {
  Identity identity = started("pca", options);
  identity.add("verdict", options.verdict);
  identity.add("per-layer", options.per_layer);
  identity.add("project", options.project);
  identity.add("seed", options.seed);
  identity.add("rows", source.rows());
  identity.add("dims", source.cols());
  identity.add("steps of checksum", digest(raw_bytes(source.steps())));
  NamedValues parts;
  for (const Part& part : source.parts()) parts.emplace_back(part.name, raw_bytes(part.shape));
  identity.add("tensors of checksum", digest(parts));
  identity.files = stamps_of(source);
  return identity;
}

Identity identity_of(const Walk& walk, const PcaOptions& options) {
  Identity identity = started("simulate", options);
  add_walk(identity, walk);
  return identity;
}

Identity identity_of(std::span<const Walk> walks, Index repeats, const PcaOptions& options) {
  Identity identity = started("sweep", options);
  identity.add("repeats", repeats);
  identity.add("settings", walks.size());
  for (const Walk& walk : walks) add_walk(identity, walk);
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
  const double own = checksum(digest(identity.options));
  if (least(team, own) != -least(team, -own)) {
    reject("the ranks differ in their options, or see different inputs");
  }
}

}  // namespace gramscope::detail
