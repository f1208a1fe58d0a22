// What stands behind a Context: its backends, of which "auto" opens the GPU only when it is wanted.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/backends.hpp"
#include "core/hardware.hpp"

namespace gramscope::detail {

/// A device of another machine, as a benchmark recorded it.
struct RecordedHardware {
  Hardware nominal;   ///< By which a job there would choose its device.
  Hardware measured;  ///< The same with the measured rates, for the plan's time.
};

struct Engine {
  /// Throws as the constructor of `Context` does.
  explicit Engine(ContextOptions given);

  /// Whether each job may take the faster of the CPU and a GPU. A caller's stream or allocator asks
  /// for the GPU.
  bool chooses_device() const {
    return options.device == "auto" && !options.stream && !options.allocator.allocate;
  }
  /// Whether there is a GPU to try, or was one, usable or not.
  bool has_found_gpu() const { return gpu_is_untried_ || device != host || !missed_gpu.empty(); }
  /// The GPU, if there is a usable one and the options allow it, or else the CPU.
  Backend& open_device();

  /// With the memory that is free now. `backend` is the host or the device.
  MemoryBudget budget_on(Backend& backend) const;
  Hardware hardware_of(Backend& backend) const;

  ContextOptions options;
  std::shared_ptr<Backend> host;
  std::shared_ptr<Backend> device;  ///< The host itself, until a GPU is open.
  std::string missed_gpu;  ///< The warning, where "auto" could not use a GPU that it found.
  /// Where not empty, the context only plans, and for these devices. A GPU comes last.
  std::vector<RecordedHardware> recorded;

 private:
  std::shared_ptr<Backend> open_gpu() const;

  bool gpu_is_untried_ = false;
  std::optional<int> ordinal_;
};

/// What a call may use on the device of this name, given the bytes that are free.
MemoryBudget budget_for(const ContextOptions& options, const std::string& device,
                        Index free_on_host, std::optional<Index> free_on_gpu);

/// Whether this process has paid for the start of CUDA and its libraries.
bool has_started_gpu();

}  // namespace gramscope::detail
