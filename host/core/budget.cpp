#include "core/budget.hpp"

#include "core/options.hpp"
#include "core/text.hpp"

namespace gramscope::detail {

void MemoryBudget::require(double bytes, const std::string& what, const std::string& advice) const {
  if (bytes <= available()) return;
  throw Error(
      ErrorKind::too_large,
      fmt::format("{} needs {} of memory, but {} {} on {}{}{}", what,
                  format_bytes(bytes + reserved_),
                  limits_.set_by_caller ? option::memory() + " allows" : "there is room for",
                  format_bytes(limits_.bytes), limits_.device, advice.empty() ? "" : "; ", advice));
}

void MemoryBudget::reserve(double bytes, const std::string& what) {
  require(bytes, what);
  reserved_ += bytes;
}

void MemoryBudget::reserve_on_host(double bytes, const std::string& what) {
  if (!limits_.host_bytes) return reserve(bytes, what);
  if (reserved_on_host_ + bytes > *limits_.host_bytes) {
    throw Error(ErrorKind::too_large, fmt::format("{} needs {} of host memory, but {} is free",
                                                  what, format_bytes(reserved_on_host_ + bytes),
                                                  format_bytes(*limits_.host_bytes)));
  }
  reserved_on_host_ += bytes;
}

}  // namespace gramscope::detail
