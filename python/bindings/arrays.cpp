#include <cstdint>

#include "bindings.hpp"

namespace gramscope::python {
namespace {

std::optional<ElementType> type_of(nb::dlpack::dtype type, bool holds_bfloat16) {
  const auto bfloat = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
  if (type == nb::dtype<double>()) return ElementType::float64;
  if (type == nb::dtype<float>()) return ElementType::float32;
  if (type.code == nb::dtype<float>().code && type.bits == 16) return ElementType::float16;
  if (holds_bfloat16 || (type.code == bfloat && type.bits == 16)) return ElementType::bfloat16;
  return std::nullopt;
}

/// The first axis gives the rows, and the others must be contiguous.
std::optional<MatrixView> view_of_array(const nb::ndarray<nb::ro>& array, bool holds_bfloat16,
                                        bool flat, MemorySpace space) {
  const std::optional<ElementType> type = type_of(array.dtype(), holds_bfloat16);
  if (!type || reinterpret_cast<std::uintptr_t>(array.data()) % size_of(*type) != 0) return {};
  const std::size_t row_axes = flat || array.ndim() == 0 ? 0 : 1;
  Index cols = 1;
  for (std::size_t axis = array.ndim(); axis-- > row_axes;) {
    if (array.size() > 0 && array.shape(axis) > 1 && array.stride(axis) != cols) return {};
    cols *= static_cast<Index>(array.shape(axis));
  }
  const Index rows = row_axes == 0 ? 1 : static_cast<Index>(array.shape(0));
  const Index stride = rows > 1 && cols > 0 ? array.stride(0) : cols;
  if (stride < cols) return {};
  return MatrixView{const_cast<void*>(array.data()), rows, cols, stride, *type, space};
}

}  // namespace

void bind_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def(
          "__init__",
          [](Array* self, const nb::ndarray<nb::ro>& array, bool on_gpu, bool flat, bool bfloat16) {
            const MemorySpace space = on_gpu ? MemorySpace::device : MemorySpace::host;
            new (self) Array{array, view_of_array(array, bfloat16, flat, space)};
          },
          "array"_a, "on_gpu"_a, "flat"_a, "bfloat16"_a)
      .def_prop_ro("usable", [](const Array& self) { return self.view.has_value(); })
      .def_prop_ro("rows", [](const Array& self) { return self.matrix().rows; })
      .def_prop_ro("cols", [](const Array& self) { return self.matrix().cols; })
      .def_prop_ro("axes", [](const Array& self) { return self.owner.ndim(); })
      .def_prop_ro("bits", [](const Array& self) { return self.owner.dtype().bits; })
      .def_prop_ro("code", [](const Array& self) { return self.owner.dtype().code; });
}

}  // namespace gramscope::python
