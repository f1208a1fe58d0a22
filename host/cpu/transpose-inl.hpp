// A transposition in registers. There is no include guard, because Highway compiles this once for
// each instruction set. Include it inside that namespace.

/// Sixteen bytes from each of the rows `stride` apart that fill a vector.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const char* bytes, Index stride) {
  constexpr Index kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    return hn::BitCast(tag, hn::LoadU(hn::Repartition<std::uint8_t, D>(),
                                      reinterpret_cast<const std::uint8_t*>(bytes)));
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, bytes + kBlocks / 2 * stride, stride),
                       load_blocks(half, bytes, stride));
#endif
  }
}

/// Calls take(col, vector) for each column in sixteen bytes of as many rows as `tag` has lanes.
template <class D, class Take>
HWY_INLINE void transpose_block(D tag, const char* bytes, Index stride, const Take& take) {
  constexpr Index kCols = 16 / sizeof(hn::TFromD<D>);
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<D> row[kCols];
  std::memcpy(row, bytes, sizeof row);
  for (Index col = 0; col < kCols; ++col) take(col, hn::Set(tag, row[col]));
  static_cast<void>(stride);
#else
  hn::Vec<D> rows[kCols];
  for (Index row = 0; row < kCols; ++row)
    rows[row] = load_blocks(tag, bytes + row * stride, kCols * stride);
  const auto take_two = [&](Index col, hn::Vec<D> first, hn::Vec<D> second) HWY_ATTR {
    const hn::Repartition<double, D> pairs;
    const auto left = hn::BitCast(pairs, first);
    const auto right = hn::BitCast(pairs, second);
    take(col, hn::BitCast(tag, hn::InterleaveLower(pairs, left, right)));
    take(col + 1, hn::BitCast(tag, hn::InterleaveUpper(pairs, left, right)));
  };
  if constexpr (kCols == 2) {
    take_two(0, rows[0], rows[1]);
  } else {
    take_two(0, hn::InterleaveLower(tag, rows[0], rows[1]),
             hn::InterleaveLower(tag, rows[2], rows[3]));
    take_two(2, hn::InterleaveUpper(tag, rows[0], rows[1]),
             hn::InterleaveUpper(tag, rows[2], rows[3]));
  }
#endif
}
