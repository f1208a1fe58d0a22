#include "support.hpp"

#include <lapack.h>

#include <hwy/targets.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <random>

#include "core/cuda_module.hpp"

namespace gramscope::test {
namespace {

namespace fs = std::filesystem;

std::int64_t simd_target_named(const std::string& name) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) return target;
  }
  return 0;
}

}  // namespace

std::vector<std::string> devices() { return {"cpu", "cuda"}; }

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    names.emplace_back(hwy::TargetName(target));
  }
  return names;
}

std::vector<std::string> devices_and_simd_targets() {
  std::vector<std::string> names = simd_targets();
  names.insert(names.begin(), "cuda");
  return names;
}

void DeviceTest::SetUp() {
  hwy::SetSupportedTargetsForTest(simd_target_named(GetParam()));
  try {
    if (GetParam() == "cuda") detail::load_cuda_module().device_count();
  } catch (const Error& error) {
    if (std::getenv("GRAMSCOPE_REQUIRE_GPU") != nullptr) throw;
    GTEST_SKIP() << error.what();
  }
  // A GPU that is there but cannot be opened is a failure.
  context_ = make_context();
  ASSERT_TRUE(mentions({context().device()}, GetParam()));
}

void DeviceTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

Context DeviceTest::make_context(ContextOptions options) const {
  options.device = GetParam() == "cuda" ? "cuda" : "cpu";
  return Context(options);
}

MatrixView DeviceTest::place(const Matrix& values, ElementType type) {
  const Array& padded = arrays_.emplace_back(backend(), values.rows(), values.cols() + 3, type);
  const MatrixView view = detail::cols_of(padded, 1, values.cols());
  detail::with_any_type(type, [&]<class T>(T) {
    std::vector<T> host(values.data(), values.data() + values.rows() * values.cols());
    backend().copy({host.data(), view.rows, view.cols, view.cols, type}, view);
  });
  // Other contexts have other streams, which would not wait for the upload.
  backend().runtime().synchronize();
  return view;
}

MatrixView DeviceTest::blank(Index rows, Index cols, ElementType type) {
  return place(tabulate(rows, cols, [](Index, Index) { return NAN; }), type);
}

Matrix DeviceTest::fetch(ConstMatrixView view) {
  return detail::with_any_type(view.type, [&]<class T>(T) {
    std::vector<T> host(view.rows * view.cols);
    backend().copy(view, {host.data(), view.rows, view.cols, view.cols, view.type});
    return tabulate(view.rows, view.cols,
                    [&](Index i, Index j) { return static_cast<double>(host[i * view.cols + j]); });
  });
}

double eigenvalue_bound(Precision precision) {
  if (precision == Precision::float64) return 1e-6;
  return precision == Precision::mixed ? 1e-4 : 3e-3;
}

Matrix tabulate(Index rows, Index cols, const std::function<double(Index, Index)>& entry) {
  Matrix matrix(rows, cols);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) matrix(i, j) = entry(i, j);
  }
  return matrix;
}

Matrix random_matrix(Index rows, Index cols, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  return tabulate(rows, cols, [&](Index, Index) { return normal(random); });
}

Matrix rounded(const Matrix& matrix, ElementType type) {
  if (type == ElementType::float64) return matrix;
  const int digits = type == ElementType::float32 ? 24 : type == ElementType::float16 ? 11 : 8;
  return tabulate(matrix.rows(), matrix.cols(), [&](Index i, Index j) {
    int exponent = 0;
    const double fraction = std::frexp(static_cast<float>(matrix(i, j)), &exponent);
    // Below 2⁻¹⁴, float16 has fewer digits.
    const int kept = type == ElementType::float16 ? std::min(digits, exponent + 24) : digits;
    return std::ldexp(std::nearbyint(std::ldexp(fraction, kept)), exponent - kept);
  });
}

Matrix row_vector(const Vector& values) {
  return tabulate(1, std::ssize(values), [&](Index, Index j) { return values[j]; });
}

Matrix transposition(const Matrix& matrix) {
  return tabulate(matrix.cols(), matrix.rows(), [&](Index i, Index j) { return matrix(j, i); });
}

Matrix products(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows(), b.rows(), [&](Index i, Index j) {
    const double* row = a.data() + i * a.cols();
    return std::inner_product(row, row + a.cols(), b.data() + j * b.cols(), 0.0);
  });
}

Matrix run_process(const Walk& walk, const Matrix& noise) {
  const double unit = 1 / std::sqrt(static_cast<double>(noise.cols()));
  Vector x(noise.cols(), walk.start * unit);
  Vector v(noise.cols());
  return tabulate(noise.rows(), noise.cols(), [&](Index t, Index j) {
    const double alpha = walk.curvatures.values.empty() ? walk.alpha : walk.curvatures.values[j];
    v[j] = walk.momentum * v[j] - alpha * x[j] +
           std::exp(-walk.decay * static_cast<double>(t)) * noise(t, j) + walk.drift * unit;
    return x[j] += v[j];
  });
}

Matrix trajectory_of(Context& context, const Walk& walk) {
  Matrix trajectory(walk.steps, walk.dims);
  generate_trajectory(context, walk, trajectory.view());
  return trajectory;
}

ReferencePca reference_pca(const Matrix& data) {
  const int n = static_cast<int>(data.rows());
  const int d = static_cast<int>(data.cols());
  Vector means(d);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < d; ++j) means[j] += (data(i, j) - data(0, j)) / n;
  }
  Matrix centred =
      tabulate(n, d, [&](Index i, Index j) { return data(i, j) - data(0, j) - means[j]; });
  const int order = std::min(n, d);
  Vector singular(order);
  Matrix left(n, order);
  Vector work(std::size_t{80} * (n + d) + std::size_t{3} * order * order);
  int info = 0;
  const int one = 1, work_size = static_cast<int>(work.size());
  LAPACK_dgesvd("N", "S", &d, &n, centred.data(), &d, singular.data(), nullptr, &one, left.data(),
                &order, work.data(), &work_size, &info);
  EXPECT_EQ(info, 0);

  ReferencePca result{Vector(std::min(n - 1, d)), Matrix(n, std::min(n - 1, d))};
  for (Index k = 0; k < result.scores.cols(); ++k) {
    result.eigenvalues[k] = singular[k] * singular[k];
    double largest = 0;
    double first = 0;
    for (Index i = 0; i < n; ++i) largest = std::max(largest, std::abs(left(i, k)));
    for (Index i = n; i-- > 0;) first = std::abs(left(i, k)) > largest / 10 ? left(i, k) : first;
    for (Index i = 0; i < n; ++i)
      result.scores(i, k) = left(i, k) * std::copysign(singular[k], first);
  }
  return result;
}

testing::AssertionResult near(const Matrix& actual, const Matrix& expected, double tolerance) {
  if (actual.rows() != expected.rows() || actual.cols() != expected.cols()) {
    return testing::AssertionFailure()
           << "the shape is " << actual.rows() << " x " << actual.cols();
  }
  for (Index i = 0; i < actual.rows(); ++i) {
    for (Index j = 0; j < actual.cols(); ++j) {
      if (std::abs(actual(i, j) - expected(i, j)) <= tolerance) continue;
      return testing::AssertionFailure()
             << "entry " << i << ", " << j << " of " << actual.rows() << " x " << actual.cols()
             << " is " << actual(i, j) << ", not " << expected(i, j);
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult same_spectrum(const Vector& actual, const Vector& expected,
                                       double tolerance) {
  if (actual.empty() || actual.size() > expected.size()) {
    return testing::AssertionFailure() << "there are " << actual.size() << " values";
  }
  for (std::size_t k = 0; k < actual.size(); ++k) {
    const double scale = std::max(expected[k], 1e-8 * expected[0]);
    if (std::abs(actual[k] - expected[k]) <= tolerance * scale) continue;
    return testing::AssertionFailure()
           << "value " << k << " is " << actual[k] << ", not " << expected[k];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult same_scores(const Matrix& actual, const Matrix& expected,
                                     double tolerance) {
  Vector squares(actual.cols());
  for (Index i = 0; i < expected.rows(); ++i) {
    for (Index k = 0; k < actual.cols(); ++k) squares[k] += expected(i, k) * expected(i, k);
  }
  const auto relative = [&](const Matrix& scores) {
    return tabulate(scores.rows(), actual.cols(),
                    [&](Index i, Index k) { return scores(i, k) / std::sqrt(squares[k]); });
  };
  return near(relative(actual), relative(expected), tolerance);
}

testing::AssertionResult fails(ErrorKind kind, const std::string& words,
                               const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind && mentions({error.what()}, words)) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown; expected " << words;
}

bool mentions(const std::vector<std::string>& lines, const std::string& words) {
  return std::ranges::any_of(
      lines, [&](const std::string& line) { return line.find(words) != std::string::npos; });
}

std::optional<fs::path> real_data(const std::string& name) {
  const char* folder = std::getenv("GRAMSCOPE_TEST_DATA");
  if (folder == nullptr || !fs::exists(fs::path(folder) / name)) return std::nullopt;
  return fs::path(folder) / name;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::temp_directory_path() / "gramscope-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryFolder::write(const std::string& name, const std::string& contents) const {
  fs::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << contents;
  return path_ / name;
}

}  // namespace gramscope::test
