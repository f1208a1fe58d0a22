// Text is held whole, so each large allocation for it is checked first.
#pragma once

#include <string>
#include <vector>

namespace gramscope::detail {

/// Throws `too_large`, about the file `name`, unless so many more bytes are free.
void require_text_memory(const std::string& name, double bytes);

/// Appends to a list that grows with the file.
template <class T>
void append_checked(const std::string& name, std::vector<T>& list, const T& item) {
  // Doubling adds twice the list's size, while the old one is still held.
  if (list.size() == list.capacity())
    require_text_memory(name, 2.0 * static_cast<double>(list.size() * sizeof(T)));
  list.push_back(item);
}

}  // namespace gramscope::detail
