// Loads that widen to float64. There is no include guard, because Highway compiles this once for
// each instruction set. Include it inside that namespace.

namespace hn = hwy::HWY_NAMESPACE;

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const double* from) {
  return hn::LoadU(tag, from);
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const float* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const Bfloat16* from) {
  const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, Tag>(), &from->bits);
  const auto words = hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<std::uint32_t, Tag>(), bits));
  return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<float, Tag>(), words));
}
