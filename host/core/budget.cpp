#include "core/budget.hpp"

#include "core/options.hpp"
#include "core/text.hpp"

namespace gramscope::detail {

MemoryBudget::MemoryBudget(const Backends& backends, const ContextOptions& options)
    : backends_(&backends), local_ranks_(options.team.local_size) {
  // The rest is for libraries, stacks and small arrays.
  constexpr double kUsableShare = 0.9;
  total_ = kUsableShare * static_cast<double>(backends.device.runtime().free_memory());
  if (!backends.has_gpu()) total_ /= local_ranks_;
  // What the caller's pool holds does not show as free.
  const bool pooled = options.allocator.allocate && backends.has_gpu();
  const auto allowed = static_cast<double>(options.memory);
  capped_ = allowed > 0 && (pooled || allowed <= total_);
  if (capped_) total_ = allowed;
}

void MemoryBudget::require(double bytes, const std::string& what, const std::string& advice) const {
  if (bytes <= available()) return;
  throw Error(ErrorKind::too_large,
              fmt::format("{} needs {} of memory, but {} {} on {}{}{}", what,
                          format_bytes(bytes + reserved_),
                          capped_ ? option::memory() + " allows" : "there is room for",
                          format_bytes(total_), backends_->device.name(),
                          advice.empty() ? "" : "; ", advice));
}

void MemoryBudget::reserve(double bytes, const std::string& what) {
  require(bytes, what);
  reserved_ += bytes;
}

void MemoryBudget::reserve_on_host(double bytes, const std::string& what) {
  if (!backends_->has_gpu()) return reserve(bytes, what);
  if (const Index free = backends_->host.runtime().free_memory() / local_ranks_;
      bytes > static_cast<double>(free)) {
    throw Error(ErrorKind::too_large, fmt::format("{} needs {} of host memory, but {} is free",
                                                  what, format_bytes(bytes), format_bytes(free)));
  }
}

}  // namespace gramscope::detail
