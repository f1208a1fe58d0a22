// The command line: its grammar and its exit statuses.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/values.hpp"

namespace gramscope::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

template <class T, class Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& name, const char* type, T& value,
                        Parse parse, const std::string& help) {
  const auto store = [name, &value, parse](const std::string& text) { value = parse(name, text); };
  return command.add_option_function<std::string>(name, store, help)->type_name(type);
}

CLI::Option* add_count(CLI::App& command, const std::string& name, Index& value,
                       const std::string& help) {
  return add_parsed(command, name, "N", value, parse_count, help);
}

template <class T>
void add_choice(CLI::App& command, const std::string& name, T& value,
                const std::map<std::string, T>& choices, const std::string& help) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& choice : choices) words.push_back(choice.first);
  const auto look_up = [choices](const std::string&, const std::string& word) {
    return choices.at(word);
  };
  add_parsed(command, name, "", value, look_up, help)->check(CLI::IsMember(words));
}

void add_common(CLI::App& command, CommonArguments& common, Precision& precision) {
  add_choice(
      command, "--precision", precision,
      {{"double", Precision::float64}, {"mixed", Precision::mixed}, {"fast", Precision::fast}},
      "Products in float64, float32 (mixed, the default) or bfloat16");
  command
      .add_option("--out", common.out, "Folder for the results; without it they are only printed")
      ->type_name("DIR")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  command.add_flag("--force", common.force, "Replace finished results in that folder");
  command.add_option("--device", common.context.device, "auto (the default), cpu, cuda or cuda:N");
  command.add_option("--threads", common.context.threads, "Default: all the cores granted");
  add_parsed(command, "--memory", "SIZE", common.context.memory, parse_size,
             "Working memory, such as 2G; default: what is free");
  command.add_flag("--quiet", common.quiet, "Print only warnings and errors");
  command.add_flag("--json", common.json, "Print result.json in place of the summary");
}

void add_pca_options(CLI::App& command, CommonArguments& common, PcaOptions& options) {
  add_count(command, "--components", options.components, "Eigenvectors to return; default 10");
  add_choice(command, "--spectrum", options.spectrum,
             {{"full", Spectrum::full}, {"top", Spectrum::top}},
             "All eigenvalues (the default), or only those of the components");
  add_common(command, common, options.precision);
}

void add_simulate(CLI::App& app, CommonArguments& common, SimulateArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("simulate", "Simulate a walk, and compare its PCA with theory");
  Walk& walk = arguments.walk;
  add_count(command, "--steps", walk.steps, "Number of steps")->required();
  add_count(command, "--dims", walk.dims, "Number of dimensions")->required();
  command.add_option("--alpha", walk.alpha, "Pull towards the origin (Ornstein-Uhlenbeck)");
  command.add_option("--momentum", walk.momentum, "Share of the velocity that a step keeps");
  command.add_option("--drift", walk.drift, "Length of a constant step; the noise has length 1");
  command.add_option("--decay", walk.decay, "Rate at which the noise shrinks, each step");
  add_parsed(command, "--seed", "N", walk.seed, parse_seed, "Default 0");
  add_pca_options(command, common, arguments.options);
  command.add_flag("--save-trajectory", arguments.save_trajectory, "Also write trajectory.npy")
      ->needs("--out");
  command.callback([&] { run_simulate(common, arguments); });
}

void add_pca(CLI::App& app, CommonArguments& common, PcaArguments& arguments) {
  CLI::App& command = *app.add_subcommand("pca", "Exact PCA of a matrix file");
  command.add_option("input", arguments.input, "A .npy file, with one row a step")->required();
  add_pca_options(command, common, arguments.options);
  command.callback([&] { run_pca(common, arguments); });
}

int complain(const char* message, int status) {
  std::fprintf(stderr, "gramscope: %s\n", message);
  return status;
}

int status_of(ErrorKind kind) {
  if (kind == ErrorKind::interrupted) return 128 + pending_interrupt();
  return kind == ErrorKind::failed || kind == ErrorKind::write_failed ? kFailure : kBadInput;
}

int parse_and_run(int count, char** words) {
  CLI::App app("Spectra of the Gram matrices of very high-dimensional data", "gramscope");
  app.set_version_flag("--version", "gramscope " + std::string(version()));
  app.require_subcommand(0, 1);
  CommonArguments common;
  SimulateArguments simulate;
  PcaArguments pca;
  add_simulate(app, common, simulate);
  add_pca(app, common, pca);
  app.add_subcommand("doctor", "List devices and libraries, and check them")->callback(run_doctor);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain((error.what() + std::string("; see --help")).c_str(), kBadInput);
  }
  return app.get_subcommands().empty() ? complain("name a command; see --help", kBadInput) : 0;
}

}  // namespace
}  // namespace gramscope::cli

int main(int count, char** words) {
  using namespace gramscope::cli;
  try {
    watch_for_interrupts();
    return parse_and_run(count, words);
  } catch (const gramscope::Error& error) {
    return complain(error.what(), status_of(error.kind()));
  } catch (const std::bad_alloc&) {
    return complain("out of memory; a lower --memory makes the panels smaller", kFailure);
  } catch (const std::exception& error) {
    return complain(error.what(), kFailure);
  }
}
