// The ways that the backend could do a GPU's two large steps, to check its choices on a new card.
// Each is held against float64, and reports its error.
#include <cmath>
#include <iostream>
#include <map>

#include "benchmarks.hpp"
#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"
#include "errors.cuh"

namespace gramscope::bench {
namespace {

using namespace detail;

void report_error(benchmark::State& state, double error, double bound) {
  state.counters["error"] = error;
  if (!(error <= bound)) state.SkipWithError("the result is wrong");
}

/// The noise's Gram matrix, with its drawing. The error is that of an entry off the diagonal, as a
/// root mean square over the diagonal's size.
void add_gram_way(const std::string& name, Index rows, Index cols, ElementType type, double bound) {
  add("cuda", "noise_gram/" + std::to_string(rows) + "/" + name,
      [=](benchmark::State& state, Context& context) {
        Job job(context);
        Backend& device = job.device();
        if (!is_wide(type) && !device.traits().tensor_cores) {
          state.SetLabel("no tensor cores");
          return time_stage(state, device, "flop", 0, [] {});
        }
        const Array panel = Array::panel(device, device.noise_panel_rows(rows, type), cols, type);
        const Array gram(device, rows, rows);
        const Array moments = Array::zeros(device, 2, rows);
        time_stage(state, device, "flop", entries(gram) * static_cast<double>(cols), [&] {
          device.zero(gram);
          device.add_noise_gram({}, cols, panel, gram, moments);
        });
        const Array noise(device, rows, cols);
        device.noise({}, noise);
        device.gemm(-1, noise, Transpose::no, noise, Transpose::yes, 1, gram);
        device.zero(diagonal_of(gram));
        device.symmetrize(gram, nullptr, nullptr);
        device.hadamard(gram, gram);
        report_error(state, std::sqrt(device.sum(gram) / entries(gram)) / static_cast<double>(cols),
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
  using Way = std::function<double(Job&, ConstMatrixView)>;
  const KrylovPlan plan = KrylovPlan::for_stored_matrix(order, kWanted);
  const std::map<std::string, Way> ways{
      {"all/ours",
       [](Job& job, ConstMatrixView matrix) { return solve(job, matrix, kWanted, true); }},
      {"all/Xsyevd_with_vectors",
       [](Job& job, ConstMatrixView matrix) {
         return job.device().eigh(matrix, Array(job.device(), kWanted, matrix.rows),
                                  job.progress.callback())[0];
       }},
      {"top/ours",
       [](Job& job, ConstMatrixView matrix) { return solve(job, matrix, kWanted, false); }},
      {"top/lanczos",
       [plan](Job& job, ConstMatrixView matrix) {
         Backend& device = job.device();
         return krylov_eigenpairs(job.backends, product_with(device, matrix),
                                  trace_of(device, matrix), plan, job.progress.callback())
             .value()
             .values[0];
       }},
      {"top/Xsyevdx", [](Job& job, ConstMatrixView matrix) {
         return first_by_syevdx(job.device(), solver, parameters, matrix);
       }}};
  for (const auto& named : ways) {
    add("cuda", "eigenpairs/" + std::to_string(order) + "/" + named.first,
        [order, way = named.second](benchmark::State& state, Context& context) {
          Job job(context);
          check(cusolverDnSetStream(solver, static_cast<cudaStream_t>(context.stream())),
                "set a stream");
          const Array matrix = walk_like_matrix(job.device(), order);
          double first = NAN;
          time_stage(state, job.device(), "solves", 1, [&] { first = way(job, matrix); });
          report_error(state, std::abs(first / solve(job, matrix, 0, true) - 1), 1e-9);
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
    bench::add_gram_way("float16", rows, cols, ElementType::float16, 2e-5);
    bench::add_gram_way("bfloat16", rows, cols, ElementType::bfloat16, 2e-4);
    bench::add_gram_way("float32", rows, cols, ElementType::float32, 1e-7);
    bench::add_gram_way("float64", rows, cols, ElementType::float64, 1e-14);
  }
  bench::add_eigen_ways(small ? 300 : 3000);
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << "No GPU figures: " << error.what() << "\n";
  return 1;
}
