#include "pca/identity.hpp"

#include <sys/stat.h>

#include <map>

#include "io/bytes.hpp"
#include "io/packing.hpp"

namespace gramscope::detail {
namespace {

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
  Identity identity = identity_of("pca", options);
  identity.add("verdict", options.verdict);
  identity.add("per-layer", options.per_layer);
  identity.add("project", options.project);
  identity.add("seed", options.seed);
  identity.add("rows", source.rows());
  identity.add("dims", source.cols());
  identity.add("steps of checksum",
               digest(raw_bytes(options.steps.empty() ? source.steps() : options.steps)));
  // Only where it is given, so that states from before this option still match.
  if (options.momentum != PcaOptions().momentum) identity.add("momentum", options.momentum);
  NamedValues parts;
  for (const Part& part : source.parts()) parts.emplace_back(part.name, raw_bytes(part.shape));
  identity.add("tensors of checksum", digest(parts));
  identity.files = stamps_of(source);
  return identity;
}

}  // namespace gramscope::detail
