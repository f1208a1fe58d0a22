// A quick, seeded version of what the fuzzers do.
#include <random>

#include "../fuzz/parsers.hpp"
#include "io/checkpoints/file_names.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

std::string mutated(std::string bytes, std::mt19937& random) {
  for (unsigned change = random() % 3; change < 3 && !bytes.empty(); ++change) {
    const std::size_t at = random() % bytes.size();
    switch (random() % 5) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 9));
        break;
      case 2:
        bytes[at] = "09,;\"\n\xFF"[random() % 8];
        break;
      default:
        bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
    }
  }
  return bytes;
}

TEST(Parsers, AcceptTheirSeedsAndSurviveMutations) {
  const std::filesystem::path seeds = GRAMSCOPE_FUZZ_SEEDS;
  std::mt19937 random(1);
  for (const auto& [name, parser] : fuzz::parsers()) {
    int refused = 0;
    for (const std::filesystem::path& path : detail::entries_in(seeds / name)) {
      const detail::SharedBytes file = detail::open_file(path);
      const std::string seed = file->head(file->size());
      EXPECT_TRUE(fuzz::parse(name, seed)) << path;
      for (int trial = 0; trial < 200; ++trial)
        refused += fuzz::parse(name, mutated(seed, random)) ? 0 : 1;
    }
    EXPECT_GT(refused, 0) << name;
  }
}

}  // namespace
}  // namespace gramscope::test
