#include "gramscope/doctor.hpp"

#include <hwy/targets.h>

#include <cmath>
#include <numbers>

#include "core/cuda_module.hpp"
#include "core/text.hpp"
#include "cpu/backend.hpp"
#include "cpu/lapack.hpp"
#include "cpu/machine.hpp"
#include "gramscope/walk.hpp"

namespace gramscope {
namespace {

using namespace detail;

void expect_near(const char* what, double value, double expected, double tolerance) {
  if (!(std::abs(value - expected) <= tolerance * std::abs(expected))) {
    throw Error(ErrorKind::failed, fmt::format("{} is {:.9g}, not {:.9g}", what, value, expected));
  }
}

/// Seed 0 starts with Philox4x32-10's published block for a zero key and counter.
void check_noise(Context& context) {
  const double radius = std::sqrt(-2 * std::log((0x6627E8D5 + 0.5) * 0x1p-32));
  const double angle = 2 * std::numbers::pi * (0xE169C58D + 0.5) * 0x1p-32;
  Matrix noise(2, 1);
  generate_trajectory(context, {.steps = 2, .dims = 1, .alpha = 1}, noise.view());
  expect_near("the first normal", noise(0, 0), radius * std::sin(angle), 1e-4);
  expect_near("the second normal", noise(1, 0), radius * std::cos(angle), 1e-4);
}

/// Orthogonal steps of equal length are the ideal walk, whose spectrum has a closed form.
void check_spectrum(Context& context, PcaOptions options, double tolerance) {
  options.verdict = false;
  constexpr Index kSteps = 300;
  constexpr Index kDims = 3000;
  Matrix walk(kSteps, kDims);
  for (Index t = 1; t < kSteps; ++t) {
    const double frequency = std::numbers::pi * static_cast<double>(t) / kDims;
    for (Index j = 0; j < kDims; ++j) {
      const double step = std::cos(frequency * (static_cast<double>(j) + 0.5));
      walk(t, j) = walk(t - 1, j) + step * std::sqrt(2.0 / kDims);
    }
  }
  const PcaResult result = pca(context, walk.view(), options);
  for (Index k = 0; k < std::ssize(result.eigenvalues); ++k) {
    const double sine = std::sin(std::numbers::pi * static_cast<double>(k + 1) / (2 * kSteps));
    expect_near("an eigenvalue of the ideal walk", result.eigenvalues[k], 1 / (4 * sine * sine),
                tolerance);
  }
  expect_near("its first cosine content", result.cosine_content[0], 1, tolerance);
}

Finding check_backend(const std::string& device) {
  try {
    Context context({.device = device});
    check_noise(context);
    check_spectrum(context, {.precision = Precision::float64}, 1e-6);
    check_spectrum(context, {.precision = Precision::mixed}, 1e-4);
    check_spectrum(context, {.spectrum = Spectrum::top, .precision = Precision::fast}, 3e-3);
    return {device + " check", "passed: noise, and a known spectrum in every precision"};
  } catch (const Error& error) {
    return {device + " check", std::string("FAILED: ") + error.what(), true};
  }
}

std::string describe_blas() {
  if (openblas_get_config == nullptr) return "not OpenBLAS; it picks its own kernels";
  const std::string kernel = openblas_get_corename();
  std::string text = fmt::format("{}; kernel in use: {}", openblas_get_config(), kernel);
#if HWY_ARCH_X86
  if (kernel == "Prescott" && (hwy::SupportedTargets() & HWY_AVX2) != 0) {
    text +=
        ", which is far too old for this CPU: set OPENBLAS_CORETYPE=Haswell, or update OpenBLAS";
  }
#endif
  return text;
}

}  // namespace

std::vector<Finding> diagnose() {
  const bool bfloat16 = CpuBackend(1).traits().bfloat16_products;
  std::vector<Finding> findings{
      {"gramscope", std::string(version())},
      {"cpu", fmt::format("{}, {} of memory free", counted(default_threads(), "thread"),
                          format_bytes(free_host_memory()))},
      {"SIMD", fmt::format("{}, {} bfloat16 products", simd_target(), bfloat16 ? "with" : "no")},
      {"BLAS", describe_blas()},
      check_backend("cpu")};
  try {
    const CudaModule& module = load_cuda_module();
    findings.push_back({"CUDA", module.describe_libraries()});
    for (int device = 0, count = module.device_count(); device < count; ++device) {
      const std::string name = fmt::format("cuda:{}", device);
      findings.push_back({name, module.describe_device(device)});
      findings.push_back(check_backend(name));
    }
  } catch (const Error& error) {
    findings.push_back({"GPU", std::string("none is usable: ") + error.what()});
  }
  return findings;
}

}  // namespace gramscope
