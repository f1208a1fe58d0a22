// Runs PCA on a trajectory of one's own, and compares it with a simulated walk.
#include <gramscope/gramscope.hpp>
#include <iostream>
#include <random>
#include <vector>

int main() try {
  constexpr gramscope::Index kSteps = 200;
  constexpr gramscope::Index kDims = 20'000;
  std::vector<float> positions(kSteps * kDims);
  std::mt19937 random;
  std::normal_distribution<float> normal;
  for (auto at = kDims; at < kSteps * kDims; ++at) {
    positions[at] = positions[at - kDims] + normal(random);
  }

  gramscope::Context context;
  const auto own = gramscope::pca(context, gramscope::view_of(positions.data(), kSteps, kDims));
  const auto simulated = gramscope::simulate(context, {.steps = kSteps, .dims = kDims});
  std::cout << gramscope::summary(own) << "First share: " << own.explained_variance_ratio[0]
            << " here, " << simulated.explained_variance_ratio[0] << " simulated\n";
} catch (const gramscope::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
