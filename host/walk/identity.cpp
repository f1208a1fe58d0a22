#include "walk/identity.hpp"

#include "io/packing.hpp"
#include "walk/derived.hpp"

namespace gramscope::detail {
namespace {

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

}  // namespace

Identity identity_of(const Walk& walk, const PcaOptions& options, const Traits& device) {
  Identity identity = identity_of("simulate", options, device);
  add_walk(identity, walk);
  return identity;
}

Identity identity_of(std::span<const Walk> walks, Index repeats, const PcaOptions& options,
                     const Traits& device) {
  Identity identity = identity_of("sweep", options, device);
  identity.add("repeats", repeats);
  identity.add("settings", walks.size());
  for (const Walk& walk : walks) add_walk(identity, walk);
  return identity;
}

}  // namespace gramscope::detail
