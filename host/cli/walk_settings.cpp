#include "cli/walk_settings.hpp"

#include <map>
#include <utility>

#include "cli/values.hpp"
#include "gramscope/gramscope.hpp"

namespace gramscope::cli {
namespace {

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorKind::invalid_input, message);
}

void set_law(const std::string& text, Noise& noise) {
  const std::map<std::string, NoiseLaw> laws{{"gaussian", NoiseLaw::gaussian},
                                             {"uniform", NoiseLaw::uniform},
                                             {"sign", NoiseLaw::sign},
                                             {"student-t", NoiseLaw::student_t}};
  const auto [name, degrees] = split(text, ':');
  if (!laws.contains(name) || (name != text && name != "student-t")) {
    refuse("--noise takes gaussian, uniform, sign or student-t[:DEGREES], not \"" + text + "\"");
  }
  noise.law = laws.at(name);
  if (name != text) noise.degrees = parse_real("--noise student-t", degrees);
}

}  // namespace

void apply(const WalkSettings& settings, Walk& walk, std::vector<std::filesystem::path>& files) {
  const auto read = [&](const std::string& path) {
    return read_matrix(*open_matrix(files.emplace_back(path)));
  };
  set_law(settings.noise, walk.noise);

  if (settings.covariance == "random") {
    walk.noise.random_covariance = true;
  } else if (!settings.covariance.empty()) {
    Matrix matrix = read(settings.covariance);
    if (matrix.rows() == 1 || matrix.cols() == 1) {
      walk.noise.variances = values_of(matrix);
    } else {
      walk.noise.covariance = std::move(matrix);
    }
  }

  if (const auto [law, range] = split(settings.curvatures, ':');
      law == "uniform" || law == "log-uniform") {
    const auto [low, high] = split(range, ',');
    const std::string option = "--curvatures " + law + ":LOW,HIGH";
    walk.curvatures = {law == "uniform" ? Curvatures::Law::uniform : Curvatures::Law::log_uniform,
                       parse_real(option, low), parse_real(option, high)};
  } else if (!settings.curvatures.empty()) {
    walk.curvatures.values = values_of(read(settings.curvatures));
  }

  walk.start_on_sphere = settings.start == "sphere";
  if (settings.start != "origin" && !walk.start_on_sphere) {
    walk.start = parse_real("--start, unless it is origin or sphere,", settings.start);
  }
}

std::vector<Walk> combinations(const WalkLists& lists, const Walk& walk) {
  constexpr std::size_t kMostSettings = 10'000;
  std::vector<Walk> walks{walk};
  const auto vary = [&](auto field, const auto& values) {
    if (walks.size() * values.size() > kMostSettings)
      refuse("a sweep takes at most 10,000 settings");
    for (const Walk& earlier : std::exchange(walks, {})) {
      for (const auto value : values) walks.emplace_back(earlier).*field = value;
    }
  };
  vary(&Walk::steps, lists.steps);
  vary(&Walk::dims, lists.dims);
  vary(&Walk::alpha, lists.alpha);
  vary(&Walk::momentum, lists.momentum);
  vary(&Walk::drift, lists.drift);
  vary(&Walk::decay, lists.decay);
  return walks;
}

}  // namespace gramscope::cli
