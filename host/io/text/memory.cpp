#include "io/text/memory.hpp"

#include "core/text.hpp"
#include "cpu/machine.hpp"

namespace gramscope::detail {

void require_text_memory(const std::string& name, double bytes) {
  // Asking the system reads several files, which is slower than a small allocation.
  constexpr double kLeastChecked = 4 << 20;
  if (bytes < kLeastChecked) return;
  const Index available = free_host_memory();
  if (bytes <= static_cast<double>(available)) return;
  throw Error(ErrorKind::too_large,
              fmt::format("reading {} as text needs {} more of memory, but {} is free; convert it "
                          "to .npy, which is read in panels",
                          name, format_bytes(bytes), format_bytes(available)));
}

}  // namespace gramscope::detail
