// The options that messages advise, spelled as each kind of caller writes them.
#pragma once

#include <string>
#include <string_view>

#include "gramscope/context.hpp"

namespace gramscope::detail {

inline const char* name_of(Precision precision) {
  if (precision == Precision::float64) return "double";
  return precision == Precision::mixed ? "mixed" : "fast";
}

}  // namespace gramscope::detail

namespace gramscope::detail::option {

/// In the order of `OptionStyle`. "{}" stands for a value.
struct Option {
  const char* cpp;
  const char* python;
  const char* command_line;

  std::string operator()(std::string_view value = "") const;
  std::string operator()(Index value) const { return (*this)(std::to_string(value)); }
};

// clang-format off
inline constexpr Option
  adapter_factors {".adapter_factors = true",        "adapter_factors=True",    "--adapter-factors"},
  band            {".band_draws = {}",               "band={}",                 "--band {}"},
  cpu             {R"(.device = "cpu")",             R"(device="cpu")",         "--device cpu"},
  decimal         {".decimal = '{}'",                R"(decimal="{}")",         "--decimal {}"},
  delimiter       {".delimiter = '{}'",              R"(delimiter="{}")",       "--delimiter {}"},
  depth           {".depth",                         "depth=",                 "--depth"},
  every           {"RunOptions::every",              "every=N",                 "--every"},
  exclude         {R"(.exclude = {{"{}"}})",         R"(exclude="{}")",         "--exclude {}"},
  finite_spectrum {".finite_spectrum = true",        "finite_spectrum=True",   "--finite-spectrum yes"},
  float64         {"Precision::float64",             R"(precision="double")",   "--precision double"},
  folder          {"ReproduceOptions::{}",           "{}=",                     "--{}"},
  force           {".force = true",                  "force=True",              "--force"},
  gain            {".gain",                          "gain=",                  "--gain"},
  header          {".header = true",                 "header=True",             "--header yes"},
  no_header       {".header = false",                "header=False",            "--header no"},
  include         {R"(.include = {{"{}"}})",         R"(include="{}")",         "--include {}"},
  keep_columns    {R"(.keep_columns = {{"{}"}})",    R"(keep_columns=["{}"])",  "--keep-columns {}"},
  label_column    {R"(.label_column = "{}")",        R"(label_column="{}")",    "--label-column {}"},
  labels          {"ClusterOptions::labels",         "labels=",                 "--labels"},
  memory          {"ContextOptions::memory",         "memory=",                 "--memory"},
  mixed           {"Precision::mixed",               R"(precision="mixed")",    "--precision mixed"},
  momentum        {"PcaOptions::momentum",           "momentum=",               "--momentum"},
  normalize       {".normalize = true",              "normalize=True",          "--normalize"},
  ntk             {".ntk = true",                    "ntk=True",               "--ntk"},
  per_layer       {".per_layer = true",              "per_layer=True",          "--per-layer"},
  range           {R"(.range = "{}")",               R"(range="{}")",           "--range {}"},
  resume          {".resume = true",                 "resume=True",             "--resume"},
  running_stats   {".running_stats = true",          "running_stats=True",      "--running-stats"},
  selection       {".include or .exclude",           "include= or exclude=",    "--include or --exclude"},
  skip_columns    {R"(.skip_columns = {{"{}"}})",    R"(skip_columns=["{}"])",  "--skip-columns {}"},
  skip_damaged    {".skip_damaged = true",           "skip_damaged=True",       "--skip-damaged"},
  standardize     {".standardize = true",            "standardize=True",       "--standardize"},
  top             {"Spectrum::top",                  R"(spectrum="top")",       "--spectrum top"},
  weights         {R"(.weights = "{}")",             R"(weights="{}")",         "--weights {}"};
// clang-format on

}  // namespace gramscope::detail::option
