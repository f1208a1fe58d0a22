#pragma once

#include "bindings.hpp"

namespace gramscope::python {

/// Sets fields from the keys that a dict has. Enumerations come as their numbers.
class Reader {
 public:
  explicit Reader(const nb::dict& options) : options_(options) {}

  template <class T>
  const Reader& operator()(const char* key, T& field) const {
    if (!options_.contains(key) || options_[key].is_none()) return *this;
    const nb::object value = options_[key];
    if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(nb::cast<int>(value));
    } else if (!nb::try_cast(value, field)) {
      throw Error(ErrorKind::invalid_input,
                  std::string(key) + " cannot be " + nb::repr(value).c_str());
    }
    return *this;
  }

 private:
  const nb::dict& options_;
};

}  // namespace gramscope::python
