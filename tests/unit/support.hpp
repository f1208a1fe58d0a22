// Fixtures, test data and plain references that share no code with the library.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/job.hpp"
#include "gramscope/gramscope.hpp"

namespace gramscope::test {

using detail::Array;
using detail::Backend;
using detail::cols_of;
using detail::rows_of;
using Vector = std::vector<double>;

/// Runs on the device that its parameter names: "cpu", "cuda", or a SIMD target of the CPU. Without
/// a GPU, "cuda" is skipped unless GRAMSCOPE_REQUIRE_GPU is set.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Context make_context(ContextOptions options = {}) const;
  Context& context() { return context_.value(); }
  Backend& backend() { return *context().engine().device; }

  /// A copy in `type` that is neither aligned nor contiguous, and lives as long as the test.
  MatrixView place(const Matrix& values, ElementType type = ElementType::float64);
  /// The same, full of NaN.
  MatrixView blank(Index rows, Index cols, ElementType type = ElementType::float64);
  Matrix fetch(ConstMatrixView view);

 private:
  std::optional<Context> context_;
  std::vector<Array> arrays_;
};

std::vector<std::string> devices();
std::vector<std::string> simd_targets();
std::vector<std::string> devices_and_simd_targets();

#define GRAMSCOPE_RUN_ON(suite, places)                        \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(places), \
                           [](const auto& at) { return at.param; })

inline constexpr std::array kTypes{ElementType::float64, ElementType::float32,
                                   ElementType::bfloat16};
inline constexpr std::array kStoredTypes{ElementType::float64, ElementType::float32,
                                         ElementType::bfloat16, ElementType::float16};
inline constexpr std::array kPrecisions{Precision::float64, Precision::mixed, Precision::fast};

/// The documented relative bound on eigenvalues down to 1e-8 of the largest.
double eigenvalue_bound(Precision precision);

Matrix tabulate(Index rows, Index cols, const std::function<double(Index, Index)>& entry);
Matrix random_matrix(Index rows, Index cols, unsigned seed);
Matrix rounded(const Matrix& matrix, ElementType type);
Matrix row_vector(const Vector& values);
Matrix transposition(const Matrix& matrix);
/// a bᵀ
Matrix products(const Matrix& a, const Matrix& b);
/// Runs the walk's recurrence, written out again, with row t of `noise` as ξₜ.
Matrix run_process(const Walk& walk, const Matrix& noise);

Matrix trajectory_of(Context& context, const Walk& walk);

struct ReferencePca {
  Vector eigenvalues;
  Matrix scores;
};
/// By LAPACK's SVD of the centred data, which the library never uses.
ReferencePca reference_pca(const Matrix& data);

/// Every entry within `tolerance`; NaN fails.
testing::AssertionResult near(const Matrix& actual, const Matrix& expected, double tolerance);
/// Each value down to 1e-8 of the first within the relative `tolerance`; NaN fails.
testing::AssertionResult same_spectrum(const Vector& actual, const Vector& expected,
                                       double tolerance);
/// The columns of `actual` equal the leading ones of `expected`, relative to each one's length.
testing::AssertionResult same_scores(const Matrix& actual, const Matrix& expected,
                                     double tolerance);
/// `action` throws an `Error` of this kind whose message contains `words`.
testing::AssertionResult fails(ErrorKind kind, const std::string& words,
                               const std::function<void()>& action);
bool mentions(const std::vector<std::string>& lines, const std::string& words);

/// A file in the folder that GRAMSCOPE_TEST_DATA names, if it is there.
std::optional<std::filesystem::path> real_data(const std::string& name);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  /// Creates the file, and any folders above it.
  std::filesystem::path write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace gramscope::test
