// How a Hopper tensor core adds. It takes 16 products at a time, aligns them and the accumulator to
// the largest exponent with 25 fraction bits, and truncates towards zero, both each term and the
// sum. The model is that of north-numerical-computing/MATLAB-tensor-core, which measured it on an
// H100.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace emulator {

/// Rows of 16-bit values that have been widened, one after another.
struct TensorOperand {
  const float* values;
  std::int64_t rows;
};

/// out[j · stride + i] = row i of a times row j of b, as a float32 accumulator holds it.
/// `least_normal` is the smallest normal number of the operands' type.
void tensor_core_product(TensorOperand a, TensorOperand b, std::int64_t length, float least_normal,
                         float* out, std::int64_t stride);

}  // namespace emulator
#pragma GCC visibility pop
