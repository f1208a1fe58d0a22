#include "report/scale.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

std::string with_true_minus(std::string number) {
  return number.starts_with('-') ? number.replace(0, 1, "−") : number;
}

std::string power_label(int exponent) {
  return fmt::format(R"(10<tspan dy="-5" font-size="10">{}</tspan>)",
                     with_true_minus(std::to_string(exponent)));
}

/// With as many digits as tell ticks `step` apart.
std::string number_label(double value, double step, double largest) {
  if (std::abs(value) < step / 2) return "0";
  const auto decimals = static_cast<int>(std::ceil(-std::log10(step) - 1e-9));
  if (largest < 1e6 && decimals <= 4) {
    return with_true_minus(decimals > 0 ? fmt::format("{:.{}f}", value, decimals)
                                        : (value < 0 ? "-" : "") +
                                              format_count(std::llround(std::abs(value))));
  }
  const int digits = std::max(1, static_cast<int>(std::floor(std::log10(largest))) + decimals + 1);
  return with_true_minus(fmt::format("{:.{}g}", value, digits));
}

}  // namespace

bool Scale::shows(double value) const {
  return std::isfinite(value) && (!logarithmic_ || value > 0);
}

void Scale::include(double value) {
  if (!shows(value)) return;
  low_ = std::min(low_, logarithmic_ ? std::log10(value) : value);
  high_ = std::max(high_, logarithmic_ ? std::log10(value) : value);
}

void Scale::span(double from, double to) {
  if (low_ > high_) low_ = high_ = 0;
  const double size = logarithmic_ ? 1 : std::max(std::abs(low_), std::abs(high_));
  const bool flat = high_ - low_ <= 1e-4 * size;
  const double margin = flat ? (size > 1e-290 ? size / 10 : 1) : (high_ - low_) * 0.04;
  low_ -= margin;
  high_ += margin;
  from_ = from;
  to_ = to;
}

double Scale::operator()(double value) const {
  const double share = ((logarithmic_ ? std::log10(value) : value) - low_) / (high_ - low_);
  return from_ + (to_ - from_) * std::clamp(share, 0.0, 1.0);
}

std::vector<Tick> Scale::decade_ticks(int wanted) const {
  const double decades = high_ - low_;
  const auto every = static_cast<int>(std::ceil(decades / (wanted + 1)));
  std::vector<Tick> ticks;
  for (auto exponent = static_cast<int>(std::floor(low_)); exponent <= high_; ++exponent) {
    for (int digit = 1; digit < (decades <= 6 ? 10 : 2); ++digit) {
      const double value = digit * std::pow(10.0, exponent);
      if (std::log10(value) < low_ || std::log10(value) > high_) continue;
      const bool plain = low_ > -3.5 && high_ < 4.9;
      std::string label;
      if (digit == 1 ? exponent % every == 0 : decades < 2 && (digit == 2 || digit == 5)) {
        label = plain || decades < 2 ? number_label(value, value, value) : power_label(exponent);
      }
      if (!label.empty() || decades < 30) ticks.push_back({value, label});
    }
  }
  return ticks;
}

std::vector<Tick> Scale::ticks(int wanted, bool whole) const {
  if (logarithmic_ && high_ - low_ > 0.8) return decade_ticks(wanted);
  const double low = logarithmic_ ? std::pow(10.0, low_) : low_;
  const double high = logarithmic_ ? std::pow(10.0, high_) : high_;
  const double least = std::max((high - low) / wanted, whole ? 1 : 1e-300);
  double step = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {2.0, 2.5, 2.0}) step *= step < least ? factor : 1;
  std::vector<Tick> ticks;
  for (auto count = std::llround(std::ceil(low / step)); static_cast<double>(count) * step <= high;
       ++count) {
    const double value = static_cast<double>(count) * step;
    ticks.push_back({value, number_label(value, step, std::max(-low, high))});
  }
  return ticks;
}

}  // namespace gramscope::detail
