// What the plans of all jobs share: the choice of the device, and the summary that users see.
#pragma once

#include <functional>

#include "core/arithmetic.hpp"
#include "distributed/panel_plan.hpp"
#include "gramscope/plan.hpp"

namespace gramscope::detail {

/// A job's estimated time on some hardware. Throws `too_large` where the job does not fit.
using Estimate = std::function<double(const Hardware&)>;

/// Whether the job ends sooner on the GPU. Hardware that it does not fit on never ends it.
bool gpu_is_faster(const Hardware& gpu, const Hardware& cpu, const Estimate& seconds);

struct Placement {
  bool needs_gpu = false;  ///< Its data or its result lies there.
  bool shared = true;      ///< All ranks of the team make the call.
};

/// The context's device, or under "auto" the faster one. Ranks that share the job get the same kind
/// of device, and the least budget among them.
Hardware choose_hardware(Context& context, Placement placement, const Estimate& seconds);

/// `make_plan` is a pure function from hardware to a job's plan, which has a `summary`.
template <class MakePlan>
auto choose_plan(Context& context, Placement placement, const MakePlan& make_plan) {
  return make_plan(choose_hardware(context, placement, [&](const Hardware& hardware) {
    return make_plan(hardware).summary.seconds;
  }));
}

/// A summary without passes, whose time is the device's start.
Plan begin_summary(std::string work, const Hardware& hardware, const Arithmetic& arithmetic);
void add_pass(Plan& summary, Pass pass);
Pass describe_pass(std::string work, const Arithmetic& arithmetic, const PanelPlan& panels);
/// For a stage that takes these bytes on the device, and on the host, beside the budget's
/// reservations.
void raise_memory(Plan& summary, const Hardware& hardware, double bytes, double host_bytes = 0);

/// For a plan that is shown and not run: what was chosen from a source.
void describe_input(Plan& summary, const Source& source);

}  // namespace gramscope::detail
