#pragma once

#include <span>
#include <string>
#include <vector>

#include "gramscope/cluster.hpp"
#include "gramscope/walk.hpp"

namespace gramscope {

/// One pass over the data, or over a kernel, in pieces of one size.
struct Pass {
  std::string work;     ///< Such as "Gram matrix".
  std::string product;  ///< As in `RunInfo`.
  Index panels = 0;     ///< Or tiles; over all ranks.
  Index panel_rows = 0;
  Index panel_cols = 0;
};

/// The rows and columns that were chosen from an input.
struct PlannedInput {
  std::string name;
  std::vector<std::string> row_names;  ///< In order, where the rows are files.
  std::vector<Index> steps;            ///< Where they are known.
  std::vector<Part> parts;
};

/// What a call will do. It follows from the shapes, the options, the kind of hardware and the
/// memory that is free, and never from a timing.
struct Plan {
  std::string work;  ///< In words.
  Index panels = 0;  ///< Of the first pass, as are the two sizes.
  Index panel_rows = 0;
  Index panel_cols = 0;
  double memory = 0;      ///< Bytes on each rank's device, at the peak.
  double operations = 0;  ///< Of the large products over all ranks, counted as n²d.
  double traffic = 0;     ///< Bytes that several ranks would reduce.
  std::string device = {};
  int threads = 0;
  int ranks = 1;
  Precision precision = Precision::mixed;  ///< As it will run.
  std::string product = {};                ///< The type of the large products.
  /// The product of a second pass, which is made only if the first cannot show its bound.
  std::string fallback = {};
  /// "dense", "batched dense", "Lanczos" or "Chebyshev"; empty without an eigenproblem.
  std::string solver = {};
  std::vector<Pass> passes = {};
  double host_memory = 0;  ///< Bytes on the host, at the peak. On the CPU it equals `memory`.
  double read_bytes = 0;   ///< Of the input, over all ranks and passes.
  double seconds = 0;      ///< An estimate from nominal rates, without the fallback.
  std::vector<PlannedInput> inputs = {};
  std::vector<std::string> notes = {};
  std::vector<std::string> warnings = {};
};

// Each takes the arguments of the call that it is named after, and returns the plan that this call
// would follow now. It reads no data, and throws what the call would throw before its work. With a
// team, all ranks ask together.

GRAMSCOPE_API Plan plan_simulate(Context& context, const Walk& walk,
                                 const PcaOptions& options = {});
GRAMSCOPE_API Plan plan_sweep(Context& context, std::span<const Walk> walks, Index repeats,
                              const PcaOptions& options = {});
GRAMSCOPE_API Plan plan_pca(Context& context, ConstMatrixView data, const PcaOptions& options = {});
GRAMSCOPE_API Plan plan_pca(Context& context, const Source& source, const PcaOptions& options = {});
GRAMSCOPE_API Plan plan_compare(Context& context, std::span<const Source* const> runs,
                                const PcaOptions& options = {});
GRAMSCOPE_API Plan plan_kernel(Context& context, ConstMatrixView data,
                               const ConstMatrixView* against,
                               const std::vector<Activation>& activations,
                               const KernelOptions& options = {});
GRAMSCOPE_API Plan plan_kernel(Context& context, const Source& data, const Source* against,
                               const std::vector<Activation>& activations,
                               const KernelOptions& options = {});
GRAMSCOPE_API Plan plan_cluster(Context& context, ConstMatrixView data,
                                const ClusterOptions& options);
GRAMSCOPE_API Plan plan_cluster(Context& context, const Source& source,
                                const ClusterOptions& options);

}  // namespace gramscope
