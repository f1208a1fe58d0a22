#include "cli/mixture_class.hpp"

#include <sstream>

#include "cli/values.hpp"
#include "gramscope/gramscope.hpp"

namespace gramscope::cli {

MixtureClass parse_mixture_class(const std::string& text, Index dims,
                                 std::vector<std::filesystem::path>& files) {
  const auto read = [&](const std::string& path) {
    return read_matrix(*open_matrix(files.emplace_back(path)));
  };
  MixtureClass group;
  std::istringstream settings(text);
  for (std::string setting; std::getline(settings, setting, ',');) {
    const auto [key, value] = split(setting, '=');
    const std::string option = "--class " + key;
    const std::size_t at = value.find('@');
    if (key == "rows") {
      group.rows = parse_count(option, value);
    } else if (key == "scale") {
      group.scale = parse_real(option, value);
    } else if (key == "toeplitz") {
      group.toeplitz = parse_real(option, value);
    } else if (key == "variances") {
      group.variances = values_of(read(value));
    } else if (key == "covariance") {
      group.covariance = read(value);
    } else if (key == "mean" && at == std::string::npos) {
      group.mean = values_of(read(value));
    } else if (key == "mean") {
      const Index axis = parse_count(option, value.substr(at + 1));
      if (axis >= dims)
        throw Error(ErrorKind::invalid_input, option + ": axes count from 0 to --dims - 1");
      group.mean.resize(std::max(std::ssize(group.mean), axis + 1));
      group.mean[axis] = parse_real(option, value.substr(0, at));
    } else {
      throw Error(ErrorKind::invalid_input,
                  "--class takes rows, mean, scale, variances, toeplitz and covariance, not \"" +
                      key + "\"");
    }
  }
  return group;
}

}  // namespace gramscope::cli
