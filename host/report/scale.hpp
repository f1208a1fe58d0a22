// From values to positions along an axis, and the ticks that suit it.
#pragma once

#include <limits>
#include <string>
#include <vector>

namespace gramscope::detail {

struct Tick {
  double value;
  std::string label;  ///< SVG text. Empty for a minor tick.
};

class Scale {
 public:
  explicit Scale(bool logarithmic = false) : logarithmic_(logarithmic) {}

  bool shows(double value) const;
  void include(double value);
  /// Adds a margin to what was included, and lays it from one position to another.
  void span(double from, double to);

  double operator()(double value) const;
  /// With about `wanted` labels at most. `whole` keeps them to whole numbers.
  std::vector<Tick> ticks(int wanted, bool whole = false) const;

 private:
  std::vector<Tick> decade_ticks(int wanted) const;

  bool logarithmic_;
  /// Logarithms, on such a scale.
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  double from_ = 0;
  double to_ = 1;
};

}  // namespace gramscope::detail
