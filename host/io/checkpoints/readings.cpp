#include "io/checkpoints/readings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// One field of all names.
struct NameColumn {
  std::vector<double> values;
  Meaning meaning = Meaning::none;

  std::size_t distinct() const { return std::set(values.begin(), values.end()).size(); }
  double range() const { return std::ranges::max(values) - std::ranges::min(values); }
  bool lies_within(double low, double high) const {
    return std::ranges::min(values) >= low && std::ranges::max(values) <= high;
  }
};
using NameColumns = std::vector<NameColumn>;

NameColumns columns_of(const std::vector<NumberedName>& names) {
  NameColumns columns;
  for (std::size_t at = 0; at < names[0].fields.size(); ++at) {
    NameColumn column{{}, names[0].fields[at].meaning};
    for (const NumberedName& name : names) {
      if (name.fields[at].may_count()) column.values.push_back(name.fields[at].value);
    }
    if (column.values.size() == names.size()) columns.push_back(std::move(column));
  }
  return columns;
}

Reading sorted_by(const NameColumns& columns) {
  Reading reading{std::vector<std::vector<double>>(columns[0].values.size())};
  for (const NameColumn& column : columns) {
    for (std::size_t at = 0; at < column.values.size(); ++at)
      reading.keys[at].push_back(column.values[at]);
  }
  return reading;
}

std::string unit_of(Meaning meaning) {
  if (meaning == Meaning::token) return "token";
  if (meaning == Meaning::sample) return "sample";
  if (meaning == Meaning::epoch) return "epoch";
  return meaning == Meaning::step ? "step" : "";
}

/// The digits of each value, from the power of ten `low` up to that of `high`.
NameColumn digits_of(NameColumn column, double high, double low) {
  for (double& value : column.values) value = std::floor(std::fmod(value, high) / low);
  return column;
}

/// A year beside a month and a day, apart or in one number, and then the rest from left to right.
std::vector<Reading> date_readings(const NameColumns& columns) {
  std::vector<Reading> readings;
  const auto add = [&](NameColumns date, std::size_t first, std::size_t count) {
    if (!date[0].lies_within(1990, 2100) || !date[1].lies_within(1, 12) ||
        !date[2].lies_within(1, 31))
      return;
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (at < first || at >= first + count) date.push_back(columns[at]);
    }
    // A date that all share is only the run's name.
    if (date[0].range() + date[1].range() + date[2].range() + date[3].range() > 0)
      readings.push_back(sorted_by(date));
  };
  const NameColumn midnight{std::vector<double>(columns[0].values.size())};
  for (std::size_t at = 0; at < columns.size(); ++at) {
    const NameColumn& one = columns[at];
    for (const double time : {1.0, 1e4, 1e6}) {
      const auto part = [&](double high, double low) {
        return digits_of(one, high * time, low * time);
      };
      if (!one.lies_within(1e6 * time, 1e8 * time)) continue;
      const NameColumn hour = digits_of(one, time, 1);
      add({part(1e8, 1e4), part(1e4, 1e2), part(1e2, 1), hour}, at, 1);
      add({part(1e4, 1), part(1e6, 1e4), part(1e8, 1e6), hour}, at, 1);
      add({part(1e4, 1), part(1e8, 1e6), part(1e6, 1e4), hour}, at, 1);
    }
    if (at + 2 >= columns.size()) continue;
    const NameColumn &two = columns[at + 1], &three = columns[at + 2];
    add({one, two, three, midnight}, at, 3);
    add({three, two, one, midnight}, at, 3);
    add({three, one, two, midnight}, at, 3);
  }
  return readings;
}

/// "epoch_3.50" may also be the 50th step of epoch 3, which comes after "epoch_3.9".
Reading with_fractions_apart(const std::vector<NumberedName>& names, Meaning meaning) {
  Reading reading;
  for (const NumberedName& name : names) {
    const NameField& field = *std::ranges::find(name.fields, meaning, &NameField::meaning);
    double fraction = 0;
    std::from_chars(field.fraction.c_str(), field.fraction.c_str() + field.fraction.size(),
                    fraction);
    reading.keys.push_back({std::floor(field.value), fraction});
  }
  return reading;
}

bool rises_with(const Reading& reading, const std::vector<double>& values) {
  return std::ranges::is_sorted(reading.order(), {}, [&](std::size_t at) { return values[at]; });
}

/// Where the words say what counts.
std::vector<Reading> named_readings(const std::vector<NumberedName>& names, NameColumns columns) {
  std::ranges::stable_sort(columns, std::greater(), &NameColumn::meaning);
  const auto epoch = std::ranges::find(columns, Meaning::epoch, &NameColumn::meaning);
  for (const NameColumn& column : columns) {
    // In "100_steps_57" the word could belong to either number.
    if (column.meaning < Meaning::epoch ||
        std::ranges::count(columns, column.meaning, &NameColumn::meaning) > 1)
      break;
    if (column.meaning == Meaning::checkpoint && epoch == columns.end()) continue;
    const Reading reading = count_of(column.values, unit_of(column.meaning));
    if (reading.has_distinct_keys() &&
        (epoch == columns.end() || rises_with(reading, epoch->values))) {
      if (reading.unit == unit_of(column.meaning) || reading.is_evenly_spaced()) return {reading};
      return {reading, with_fractions_apart(names, column.meaning)};
    }
  }
  // A step may start again with each epoch.
  if (epoch == columns.end() || columns[0].meaning == Meaning::epoch) return {};
  const Reading reading = sorted_by({*epoch, columns[0]});
  return reading.has_distinct_keys() ? std::vector{reading} : std::vector<Reading>();
}

/// Each number alone, and the first few together in every order of precedence.
std::vector<Reading> unnamed_readings(const std::vector<NumberedName>& names, NameColumns columns) {
  std::vector<Reading> readings;
  NameColumns likeliest = columns;
  std::ranges::stable_sort(likeliest, std::greater(), [](const NameColumn& column) {
    return std::tuple(column.meaning == Meaning::checkpoint,
                      count_of(column.values, "").is_evenly_spaced(), column.range());
  });
  for (const NameColumn& column : likeliest) {
    readings.push_back(count_of(column.values, ""));
    if (!readings.back().unit.empty() && column.meaning >= Meaning::epoch)
      readings.push_back(with_fractions_apart(names, column.meaning));
  }
  std::array<std::size_t, 3> places{0, 1, 2};
  const auto end = places.begin() + std::min(std::ssize(columns), std::ssize(places));
  for (bool more = columns.size() > 1; more; more = std::next_permutation(places.begin(), end)) {
    NameColumns permuted = columns;
    for (auto place = places.begin(); place != end; ++place)
      permuted[place - places.begin()] = columns[*place];
    readings.emplace_back(sorted_by(permuted)).may_join_runs = true;
  }
  return readings;
}

}  // namespace

std::vector<std::size_t> Reading::order() const {
  std::vector<std::size_t> places(keys.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(
      places, [&](std::size_t one, std::size_t other) { return keys[one] < keys[other]; });
  return places;
}

bool Reading::has_distinct_keys() const {
  return std::set(keys.begin(), keys.end()).size() == keys.size();
}

bool Reading::is_evenly_spaced() const {
  const std::vector<std::size_t> places = order();
  std::set<double> gaps;
  for (std::size_t at = 1; at < places.size(); ++at)
    gaps.insert(keys[places[at]][0] - keys[places[at - 1]][0]);
  return keys[0].size() == 1 && gaps.size() == 1;
}

Reading count_of(const std::vector<double>& values, const std::string& unit) {
  constexpr int kFinest = 10'000;
  int parts = 1;
  const auto is_whole = [&](double value) {
    return std::abs(value * parts - std::round(value * parts)) < 1e-6;
  };
  while (parts < kFinest && !std::ranges::all_of(values, is_whole)) ++parts;
  Reading reading{{},
                  parts == 1 ? unit : fmt::format("1/{} {}", parts, unit.empty() ? "unit" : unit)};
  for (const double value : values) reading.keys.push_back({std::round(value * parts)});
  if (!(std::ranges::max(values) * parts < 0x1p62)) reading.unit = "row";
  return reading;
}

std::vector<double> epochs_in(const std::vector<NumberedName>& names) {
  const NameColumns columns = columns_of(names);
  const auto epoch = std::ranges::find(columns, Meaning::epoch, &NameColumn::meaning);
  return epoch == columns.end() ? std::vector<double>() : epoch->values;
}

std::vector<Reading> readings_of(const std::vector<NumberedName>& names) {
  const NameColumns all = columns_of(names);
  NameColumns varying = all;
  std::erase_if(varying, [](const NameColumn& column) { return column.range() == 0; });
  if (varying.empty()) return {};
  for (const NameColumn& column : varying) {
    if (column.meaning != Meaning::seed || column.distinct() == names.size()) continue;
    const auto other = std::ranges::find_if(
        column.values, [&](double value) { return value != column.values[0]; });
    reject(
        "{} and {} are from several runs, by their names; name the files of one, with a wildcard",
        names[0].path(), names[other - column.values.begin()].path());
  }
  std::vector<Reading> found = named_readings(names, varying);
  if (found.empty()) found = date_readings(all);
  std::erase_if(found, [](const Reading& reading) { return !reading.has_distinct_keys(); });
  const bool are_dates = !found.empty() && found[0].keys[0].size() > 2;
  if (found.empty() || are_dates) {
    // A count beside a date gives the steps, if it has the date's order.
    for (Reading& reading : unnamed_readings(names, varying)) {
      if (!are_dates) {
        found.push_back(std::move(reading));
      } else if (varying.size() > 1 && reading.is_evenly_spaced() &&
                 reading.order() == found[0].order()) {
        found[0] = std::move(reading);
      }
    }
  }
  std::vector<Reading> readings;
  std::set<std::vector<std::size_t>> orders;
  for (Reading& reading : found) {
    if (reading.has_distinct_keys() && orders.insert(reading.order()).second)
      readings.push_back(std::move(reading));
  }
  return readings;
}

}  // namespace gramscope::detail
