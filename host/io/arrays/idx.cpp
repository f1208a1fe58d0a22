#include "io/arrays/idx.hpp"

#include <optional>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

std::optional<Scalar> scalar_in(const std::string& head) {
  if (head.size() < 4 || head[0] != 0 || head[1] != 0) return std::nullopt;
  switch (head[2]) {
    case 0x08:
      return Scalar{Scalar::kUnsigned, 1, true};
    case 0x09:
      return Scalar{Scalar::kSigned, 1, true};
    case 0x0B:
      return Scalar{Scalar::kSigned, 2, true};
    case 0x0C:
      return Scalar{Scalar::kSigned, 4, true};
    case 0x0D:
      return Scalar{Scalar::kFloat, 4, true};
    case 0x0E:
      return Scalar{Scalar::kFloat, 8, true};
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_idx(const Bytes& bytes) { return scalar_in(bytes.head(4)).has_value(); }

Tensor read_idx_header(const SharedBytes& bytes) {
  const std::string head = bytes->head(4);
  const std::optional<Scalar> scalar = scalar_in(head);
  if (!scalar) reject("{} is not an IDX file", bytes->name());
  const Index axes = static_cast<unsigned char>(head[3]);
  const std::string sizes = bytes->text(4, 4 * axes);
  Tensor tensor{bytes, 4 + 4 * axes, *scalar, Shape(axes), {}};
  for (Index axis = 0; axis < axes; ++axis) {
    tensor.shape[axis] = static_cast<Index>(big_endian(&sizes[4 * axis], 4));
  }
  return tensor;
}

Tensor read_idx(const SharedBytes& bytes) {
  Tensor tensor = read_idx_header(bytes);
  tensor.validate();
  if (const Index extra = bytes->size() - tensor.offset - tensor.count() * tensor.scalar.size;
      extra > 0) {
    reject("{} has {} more than its shape of {} takes", bytes->name(), counted(extra, "byte"),
           format_shape(tensor.shape));
  }
  return tensor;
}

}  // namespace gramscope::detail
