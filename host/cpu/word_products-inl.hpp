// How each lane's word is multiplied: as one float32, or as two bfloat16. There is no include
// guard, because Highway compiles this once for each instruction set. Include it inside that
// namespace, after defining `Tag` and `Floats`.

struct Float32Words {
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // Left to choose among the three forms, GCC moves sums between registers and spills some.
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
};

struct WidenedPairs {
  static HWY_INLINE Floats low(Floats pairs) {
    return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::BitCast(hn::RebindToUnsigned<Tag>(), pairs)));
  }
  static HWY_INLINE Floats high(Floats pairs) {
    return hn::And(pairs, hn::BitCast(Tag(), hn::Set(hn::RebindToUnsigned<Tag>(), 0xFFFF0000U)));
  }
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sum) {
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// The same in one instruction, which Highway 1.0 does not offer.
struct NativePairs {
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
inline bool has_native_pairs() { return __builtin_cpu_supports("avx512bf16") != 0; }
#else
using NativePairs = WidenedPairs;
inline bool has_native_pairs() { return false; }
#endif
