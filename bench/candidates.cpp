// Ways to do the GPU's two large steps, between which only hardware can decide. Each is checked
// against the float64 one, and reports its error. The backend's own ways are named "ours".
#include <cmath>
#include <iostream>

#include "benchmarks.hpp"
#include "core/eigenpairs.hpp"
#include "runtime.cuh"

namespace gramscope::bench {
namespace {

using namespace detail;

struct Operands {
  Backend& device;
  ConstMatrixView panel;  ///< float32
  MatrixView gram;
};

/// Sets itself up, and returns what is timed: all from the float32 panel to the float64 triangle.
using GramWay = std::function<std::function<void()>(const Operands&)>;

GramWay through(ElementType type) {
  return [type](const Operands& on) {
    const auto copy =
        std::make_shared<Array>(Array::panel(on.device, on.panel.rows, on.panel.cols, type));
    // Noise and whitening write any type, so the conversion is not timed.
    on.device.combine(1, on.panel, 0, *copy);
    return [on, copy] { on.device.product(*copy, *copy, {.lower = true}, on.gram); };
  };
}

/// With x = h + l in bfloat16, x xᵀ ≈ h hᵀ + h lᵀ + l hᵀ, which is (h, h, l) times (h, l, h).
std::function<void()> split_products(const Operands& on) {
  const Index rows = on.panel.rows, cols = on.panel.cols;
  const auto parts =
      std::make_shared<Array>(Array::panel(on.device, rows, 4 * cols, ElementType::bfloat16));
  const Array rest = upload(on.device, on.panel);
  for (const Index at : {0, 1, 3})
    on.device.combine(1, on.panel, 0, cols_of(*parts, at * cols, cols));
  on.device.combine(-1, cols_of(*parts, 0, cols), 1, rest);
  on.device.combine(1, rest, 0, cols_of(*parts, 2 * cols, cols));
  // The CUDA backend also takes the triangle of two different operands.
  return [=] {
    on.device.product(cols_of(*parts, 0, 3 * cols), cols_of(*parts, cols, 3 * cols),
                      {.lower = true}, on.gram);
  };
}

/// In slices as short as ours, which the accuracy bound needs.
std::function<void()> sliced_syrk(const Operands& on) {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "start cuBLAS");
  const std::shared_ptr<cublasContext> blas(handle, cublasDestroy);
  check(cublasSetStream(handle, static_cast<cudaStream_t>(on.device.native_stream())),
        "set a stream");
  const auto part =
      std::make_shared<Array>(on.device, on.gram.rows, on.gram.rows, ElementType::float32);
  on.device.zero(*part);
  return [=] {
    const float one = 1, zero = 0;
    for (Index first = 0; first < on.panel.cols; first += 1024) {
      check(cublasSsyrk_64(blas.get(), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_T, on.gram.rows,
                           std::min<Index>(1024, on.panel.cols - first), &one,
                           on.panel.row<float>(0) + first, on.panel.stride, &zero,
                           part->row<float>(0), part->stride),
            "multiply a panel");
      on.device.combine(1, *part, first > 0 ? 1 : 0, on.gram);
    }
  };
}

void report_error(benchmark::State& state, double error, double bound) {
  state.counters["error"] = error;
  if (!(error <= bound)) state.SkipWithError("the result is wrong");
}

void add_gram_way(const std::string& name, Index rows, Index cols, double bound,
                  const GramWay& way) {
  add("cuda", "gram/" + std::to_string(rows) + "/" + name,
      [=](benchmark::State& state, Context& context) {
        Job job(context);
        Backend& device = job.device();
        const Array panel = Array::panel(device, rows, cols, ElementType::float32);
        device.noise({}, panel);
        const Array exact = Array::zeros(device, rows, rows);
        const Array gram = Array::zeros(device, rows, rows);
        through(ElementType::float64)({device, panel, exact})();
        time_stage(state, device, "flop", entries(panel) * static_cast<double>(rows),
                   way({device, panel, gram}));
        device.combine(-1, exact, 1, gram);
        device.symmetrize(gram, nullptr, nullptr);
        const Array moments = Array::zeros(device, 2, rows);
        device.add_row_moments(gram, moments);
        // The root mean square error of an entry, over the diagonal's size.
        report_error(state,
                     std::sqrt(device.sum(rows_of(moments, 1, 1)) / entries(gram)) /
                         static_cast<double>(cols),
                     bound);
      });
}

constexpr Index kWanted = 10;

double first_by_syevdx(Backend& device, cusolverDnHandle_t solver, cusolverDnParams_t parameters,
                       ConstMatrixView symmetric) {
  const Index n = symmetric.rows;
  const Array matrix = upload(device, symmetric);
  const Array values(device, 1, n);
  const Array info(device, 1, 1);
  double unused = 0;
  Index found = 0;
  const auto call = [&](auto routine, auto... last) {
    check(routine(solver, parameters, CUSOLVER_EIG_MODE_VECTOR, CUSOLVER_EIG_RANGE_I,
                  CUBLAS_FILL_MODE_LOWER, n, CUDA_R_64F, matrix.data, n, &unused, &unused,
                  n - kWanted + 1, n, &found, CUDA_R_64F, values.data, CUDA_R_64F, last...),
          "solve the eigenproblem");
  };
  std::size_t device_bytes = 0, host_bytes = 0;
  call(cusolverDnXsyevdx_bufferSize, &device_bytes, &host_bytes);
  const Array work(device, 1, ceil_div(static_cast<Index>(device_bytes), 8));
  std::vector<char> host_work(host_bytes);
  call(cusolverDnXsyevdx, work.data, device_bytes, host_work.data(), host_bytes,
       static_cast<int*>(info.data));
  return download_values(device, values)[kWanted - 1];
}

void add_eigen_ways(Index order) {
  // Kept to the end of the process, as the backend keeps its own.
  static cusolverDnHandle_t solver = nullptr;
  static cusolverDnParams_t parameters = nullptr;
  check(cusolverDnCreate(&solver), "start cuSOLVER");
  check(cusolverDnCreateParams(&parameters), "start cuSOLVER");
  for (const std::string way : {"ours_full_Xsyevd", "Xsyevdx", "ours_top_iterative"}) {
    add("cuda", "eigenpairs/" + std::to_string(order) + "/" + way,
        [=](benchmark::State& state, Context& context) {
          Job job(context);
          check(cusolverDnSetStream(solver, static_cast<cudaStream_t>(context.stream())),
                "set a stream");
          const Array matrix = walk_like_matrix(job.device(), order);
          double first = NAN;
          time_stage(state, job.device(), "solves", 1, [&] {
            first =
                way == "Xsyevdx"
                    ? first_by_syevdx(job.device(), solver, parameters, matrix)
                    : leading_eigenpairs(job, matrix, kWanted, way == "ours_full_Xsyevd").values[0];
          });
          report_error(state,
                       std::abs(first / leading_eigenpairs(job, matrix, 0, true).values[0] - 1),
                       1e-9);
        });
  }
}

}  // namespace
}  // namespace gramscope::bench

int main(int count, char** words) try {
  using namespace gramscope;
  benchmark::Initialize(&count, words);
  const bool small = count == 2 && std::string_view(words[1]) == "--small";
  if (!small && benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  benchmark::AddCustomContext("cuda", Context({.device = "cuda"}).device());
  for (const Index rows : small ? std::vector<Index>{20} : std::vector<Index>{500, 1500, 3000}) {
    const Index cols = small ? 1500 : 32768;
    bench::add_gram_way("ours_mixed_GemmEx", rows, cols, 1e-6,
                        bench::through(ElementType::float32));
    bench::add_gram_way("syrk", rows, cols, 1e-6, bench::sliced_syrk);
    bench::add_gram_way("ours_double", rows, cols, 1e-14, bench::through(ElementType::float64));
    bench::add_gram_way("split_bfloat16", rows, cols, 2e-5, bench::split_products);
    bench::add_gram_way("ours_fast", rows, cols, 1e-3, bench::through(ElementType::bfloat16));
  }
  bench::add_eigen_ways(small ? 300 : 3000);
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << "No GPU figures: " << error.what() << "\n";
  return 1;
}
