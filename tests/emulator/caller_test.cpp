// What a CUDA program that links the library may count on. The emulator runs queued work only when
// something waits for it, so work that is still pending shows that nothing synchronised the device.
#include <gtest/gtest.h>

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <map>
#include <thread>
#include <utility>

#include "emulator.hpp"
#include "gramscope/gramscope.hpp"

namespace {

using namespace gramscope;

constexpr Walk kWalk{.steps = 16, .dims = 20'000, .alpha = 0.1};

class Caller : public testing::Test {
 protected:
  void SetUp() override { cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }
  void TearDown() override {
    cudaStreamDestroy(stream);
    cudaSetDevice(0);
  }

  MatrixView on_device(Index rows, Index cols) {
    void* memory = nullptr;
    cudaMallocAsync(&memory, rows * (cols + 3) * sizeof(float), stream);
    return view_of(static_cast<float*>(memory), rows, cols, cols + 3, MemorySpace::device);
  }

  cudaStream_t stream = nullptr;
};

double first_on_the_cpu() {
  Context cpu({.device = "cpu"});
  return simulate(cpu, kWalk).eigenvalues[0];
}

TEST_F(Caller, DataStaysOnTheDeviceAndOtherStreamsAreLeftAlone) {
  cudaStream_t other = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  bool other_ran = false;
  emulator::enqueue(other, [&] { other_ran = true; });
  const std::size_t downloaded = emulator::counts().downloaded_bytes;
  const MatrixView data = on_device(kWalk.steps, kWalk.dims);
  {
    // Two contexts, so that only the shared stream orders the writing before the reading.
    Context writer({.device = "cuda", .stream = stream});
    Context context({.device = "cuda", .stream = stream});
    EXPECT_EQ(context.stream(), stream);
    generate_trajectory(writer, kWalk, data);
    EXPECT_NEAR(pca(context, data).eigenvalues[0] / first_on_the_cpu(), 1, 1e-4);
    const MatrixView gram = on_device(kWalk.steps, kWalk.steps);
    const std::array outputs{KernelOutput{{}, gram}};
    kernel(context, data, outputs);
    GramAccumulator sum(context, kWalk.steps);
    sum.add(data);
    sum.finish(gram);
    EXPECT_NEAR(eigenpairs(context, gram, {})[0] / first_on_the_cpu(), 1, 1e-4);
  }
  EXPECT_LT(emulator::counts().downloaded_bytes - downloaded, kWalk.steps * kWalk.dims * 4 / 20);
  EXPECT_FALSE(other_ran);
  cudaStreamDestroy(other);
  EXPECT_TRUE(other_ran);
}

TEST_F(Caller, MorePanelsNeitherAllocateNorLeaveTheDeviceIdle) {
  Context context({.device = "cuda", .memory = 200'000, .stream = stream});
  const MatrixView data = on_device(kWalk.steps, kWalk.dims);
  generate_trajectory(context, kWalk, data);
  Matrix on_host(kWalk.steps, kWalk.dims);
  generate_trajectory(context, kWalk, on_host.view());
  const auto first = [](ConstMatrixView all, Index cols) {
    return all.block(0, 0, all.rows, cols);
  };
  const auto accumulate = [&](Index cols, bool centred) {
    GramAccumulator sum(context, kWalk.steps, {.centred = centred});
    sum.add(first(data, cols));
    Matrix gram(kWalk.steps, kWalk.steps);
    sum.finish(gram.view());
  };
  const std::map<std::string, std::function<void(Index)>> jobs{
      {"noise", [&](Index cols) { simulate(context, {.steps = 16, .dims = 3 * cols}); }},
      {"resident", [&](Index cols) { pca(context, first(data, cols)); }},
      {"uploaded", [&](Index cols) { pca(context, first(on_host.view(), cols)); }},
      {"projected", [&](Index cols) { pca(context, first(data, cols), {.project = 20}); }},
      {"centred", [&](Index cols) { accumulate(cols, true); }},
      {"plain", [&](Index cols) { accumulate(cols, false); }}};
  for (const auto& named : jobs) {
    const auto costs = [&](Index cols) {
      const std::size_t drained = emulator::times_drained(stream);
      const std::size_t allocated = emulator::counts().allocations;
      named.second(cols);
      return std::pair{emulator::times_drained(stream) - drained,
                       emulator::counts().allocations - allocated};
    };
    const auto with_few = costs(kWalk.dims / 4);
    EXPECT_GT(with_few.first, 0U);
    EXPECT_EQ(costs(kWalk.dims), with_few) << named.first;
  }
}

/// What `call` adds to one of the emulator's counts.
std::size_t count_in(std::size_t emulator::Counts::* which, const std::function<void()>& call) {
  const std::size_t before = emulator::counts().*which;
  call();
  return emulator::counts().*which - before;
}

std::size_t free_bytes() {
  std::size_t free = 0, total = 0;
  cudaMemGetInfo(&free, &total);
  return free;
}

TEST_F(Caller, AWarmCallTakesNothingFromTheDriverUntilMemoryIsGivenBack) {
  Matrix data(kWalk.steps, 3000);
  // A context for each call, as in Python.
  const auto calls = [&] {
    Context context({.device = "cuda"});
    generate_trajectory(context, {.steps = data.rows(), .dims = data.cols()}, data.view());
    simulate(context, kWalk);
    pca(context, data.view());
    kernel(context, data.view(), nullptr, {{}}, {.keep_on_device = true});
  };
  release_memory();
  const std::size_t free = free_bytes();
  const std::size_t cold = count_in(&emulator::Counts::driver_allocations, calls);
  EXPECT_GT(cold, 0U);
  EXPECT_EQ(count_in(&emulator::Counts::driver_allocations, calls), 0U);
  EXPECT_LT(free_bytes(), free);
  release_memory();
  EXPECT_EQ(free_bytes(), free);
  EXPECT_EQ(count_in(&emulator::Counts::driver_allocations, calls), cold);
}

TEST_F(Caller, AKernelOnTheDeviceOutlivesItsContext) {
  Matrix data(70, 9);
  for (Index row = 0; row < data.rows(); ++row) data(row, row % 9) = 2;
  KernelResult result;
  const std::size_t downloaded = count_in(&emulator::Counts::downloaded_bytes, [&] {
    Context context({.device = "cuda"});
    result = kernel(context, data.view(), nullptr, {{Activation::Kind::linear}},
                    {.keep_on_device = true});
  });
  EXPECT_LT(downloaded, 70U * 70);
  EXPECT_TRUE(emulator::is_device_memory(result.kernels[0].matrix.data, sizeof(float) * 70 * 70));
  EXPECT_TRUE(emulator::is_open_to_peers(result.kernels[0].matrix.data));
  EXPECT_NEAR(to_host(result).kernels[0].matrix.row<float>(0)[63], 4, 4e-5);
}

TEST_F(Caller, EigenproblemsWaitSeldomAndAskForNoMoreThanTheyNeed) {
  Context context({.device = "cuda", .stream = stream});
  constexpr Index kOrder = 300;
  const MatrixView vectors = on_device(10, kOrder);
  Matrix matrix(kOrder, kOrder);
  // The second spectrum takes several times as many products.
  for (const double power : {2.0, 0.3}) {
    for (Index k = 0; k < kOrder; ++k) matrix(k, k) = std::pow(1 + k, -power);
    const std::size_t drained = emulator::times_drained(stream);
    EXPECT_NEAR(eigenpairs(context, matrix.view(), vectors, Spectrum::top)[9], matrix(9, 9), 1e-12);
    EXPECT_LE(emulator::times_drained(stream) - drained, 8U);
    EXPECT_EQ(count_in(&emulator::Counts::solves_with_vectors,
                       [&] { eigenpairs(context, matrix.view(), vectors); }),
              0U);
  }
  const std::array walks{Walk{.steps = 8, .dims = 50}, Walk{.steps = 8, .dims = 70, .alpha = 0.1}};
  EXPECT_EQ(count_in(&emulator::Counts::batched_solves, [&] { sweep(context, walks, 20); }), 1U);
}

TEST_F(Caller, ABatchThatTheSolverRefusesIsHalved) {
  Context context({.device = "cuda", .stream = stream});
  const std::array walks{Walk{.steps = 8, .dims = 50}};
  const Matrix expected = sweep(context, walks, 21).ensembles[0].eigenvalues;
  // Room for the workspaces of seven matrices, and then not even for two.
  for (const auto& [limit, batches] : {std::pair{4'100'000U, 4U}, {1'000'000U, 0U}}) {
    const std::size_t usual = std::exchange(emulator::most_batch_bytes(), limit);
    Matrix values;
    EXPECT_EQ(count_in(&emulator::Counts::batched_solves,
                       [&] { values = sweep(context, walks, 21).ensembles[0].eigenvalues; }),
              batches);
    emulator::most_batch_bytes() = usual;
    EXPECT_TRUE(std::equal(values.data(), values.data() + 21 * 7, expected.data()));
  }
}

TEST_F(Caller, AFreedResultServesTheNextOfAboutItsSize) {
  Context context({.device = "cuda", .stream = stream});
  Matrix data(300, 4);
  for (Index row = 0; row < data.rows(); ++row) data(row, row % 4) = 1;
  const auto place_of = [&](Index rows) {
    const KernelResult result =
        kernel(context, data.view().block(0, 0, rows, 4), nullptr, {{}}, {.keep_on_device = true});
    return result.kernels[0].matrix.data;
  };
  const void* first = place_of(300);
  EXPECT_EQ(place_of(290), first);
  EXPECT_NE(place_of(20), first);
  EXPECT_FALSE(emulator::is_device_memory(first, 1));
}

TEST_F(Caller, ARecordingTakesNoMoreLaunchesForMoreTensors) {
  Context context({.device = "cuda", .stream = stream});
  MatrixView model = on_device(40, 100);
  model.type = ElementType::float16;
  fill_noise(context, model);
  const auto path =
      std::filesystem::path(testing::TempDir()) / ("caller-" + std::to_string(getpid()) + ".gsr");
  const auto launches = [&](Index count) {
    std::vector<ConstMatrixView> tensors(count);
    for (Index row = 0; row < count; ++row) tensors[row] = model.block(row, 0, 1, model.cols);
    Recorder recorder(context, path, tensors, {.width = 64});
    std::filesystem::remove(path);
    return count_in(&emulator::Counts::launches, [&] { recorder.record(tensors); });
  };
  EXPECT_EQ(launches(40), launches(1));
}

TEST_F(Caller, WarmJobsLaunchWaitAndDownloadLittle) {
  Context context({.device = "cuda", .stream = stream});
  const auto measure = [&](const char* job, int most_launches, int most_waits, int most_bytes,
                           const std::function<void()>& call) {
    call();
    const emulator::Counts before = emulator::counts();
    const std::size_t drained = emulator::times_drained(stream);
    call();
    const std::size_t launches = emulator::counts().launches - before.launches;
    const std::size_t waits = emulator::times_drained(stream) - drained;
    const std::size_t bytes = emulator::counts().downloaded_bytes - before.downloaded_bytes;
    std::printf("| %s | %zu | %zu | %zu |\n", job, launches, waits, bytes);
    EXPECT_LE(static_cast<int>(launches), most_launches) << job;
    EXPECT_LE(static_cast<int>(waits), most_waits) << job;
    EXPECT_LE(static_cast<int>(bytes), most_bytes) << job;
  };
  constexpr Walk kLonger{.steps = 600, .dims = 6000, .alpha = 0.01};
  measure("top 10", 70, 10, 8 * 600 * 30,
          [&] { simulate(context, kLonger, {.spectrum = Spectrum::top}); });
  measure("all eigenvalues", 70, 12, 8 * 600 * 30, [&] { simulate(context, kLonger); });
  const MatrixView data = on_device(256, 64);
  fill_noise(context, data);
  measure("kernel", 2, 3, 8 * 256, [&] {
    kernel(context, data, nullptr, {{Activation::Kind::relu}}, {.keep_on_device = true});
  });
  const std::array walks{Walk{.steps = 16, .dims = 500}};
  measure("repeats", 40, 12, 80 * 8 * 16 * 12, [&] { sweep(context, walks, 80); });
}

TEST_F(Caller, DownloadsDoNotGrowWithTheSquareOfTheRows) {
  Context context({.device = "cuda", .stream = stream});
  // With four times the rows, any part that grows with their square takes sixteen times the bytes.
  // `job` returns the bytes of the square result that it was asked for, if any.
  const auto expect_linear = [](const char* name, Index rows,
                                const std::function<Index(Index)>& job) {
    const auto downloaded = [&](Index n) {
      Index asked = 0;
      const std::size_t bytes =
          count_in(&emulator::Counts::downloaded_bytes, [&] { asked = job(n); });
      return static_cast<Index>(bytes) - asked;
    };
    const Index few = downloaded(rows), many = downloaded(4 * rows);
    std::printf("| %s | %ld | %ld |\n", name, few, many);
    EXPECT_LE(many, 4 * few + few / 4) << name;
    EXPECT_LT(many, 8 * (4 * rows) * (4 * rows)) << name << ": as much as one whole matrix";
  };
  const auto noise = [&](Index rows) {
    const MatrixView data = on_device(rows, 8);
    fill_noise(context, data);
    return data;
  };
  // From 128 rows on, two vectors come from the filter, as those of large jobs do.
  for (const Spectrum spectrum : {Spectrum::top, Spectrum::full}) {
    expect_linear("walk", 130, [&](Index n) {
      simulate(context, {.steps = n, .dims = n}, {.components = 2, .spectrum = spectrum});
      return 0;
    });
  }
  for (const bool keep : {true, false}) {
    expect_linear("kernel", 50, [&](Index n) {
      kernel(context, noise(n), nullptr, {{Activation::Kind::relu}}, {.keep_on_device = keep});
      return keep ? 0 : n * n * Index{sizeof(float)};
    });
  }
  for (const Method method : {Method::direct, Method::wishart}) {
    expect_linear("sweep", 25, [&](Index n) {
      sweep(context, std::array{Walk{.steps = n, .dims = 2 * n, .method = method}}, 4);
      return 0;
    });
  }
  expect_linear("cluster", 130, [&](Index n) {
    Matrix data(n, 8);
    for (Index row = 0; row < n; ++row) {
      for (Index col = 0; col < data.cols(); ++col)
        data(row, col) = (col == row % 3 ? 8 : 0) + std::sin(double(row * row * (col + 1)));
    }
    cluster(context, data.view(), {.clusters = 3});
    return 0;
  });
}

TEST_F(Caller, AGpuThatNobodyChoseGetsNoContext) {
  const std::size_t before = emulator::counts().selections[0];
  std::jthread([] {
    Context context({.device = "cuda:1"});
    const GramAccumulator outlives_its_calls(context, 4);
    Matrix data(4, 9);
    data(1, 1) = 1;
    to_host(kernel(context, data.view(), nullptr, {{}}, {.keep_on_device = true}));
  }).join();
  EXPECT_EQ(emulator::counts().selections[0], before);
  // Nor does using one change which GPU is the default.
  std::jthread([] {
    const Context other({.device = "cuda:1"});
    EXPECT_TRUE(Context({.device = "cuda"}).device().starts_with("cuda:0"));
  }).join();
}

TEST_F(Caller, EveryAllocationIsTheCallersAndIsGivenBack) {
  std::map<void*, std::size_t> held;
  std::size_t held_bytes = 0;
  const std::size_t free_before = free_bytes();
  bool exhausted = false;
  const Allocator allocator{[&](std::size_t bytes, void* on) {
                              EXPECT_EQ(on, stream);
                              if (exhausted) throw std::bad_alloc();
                              cudaStreamSynchronize(stream);
                              EXPECT_EQ(free_before - free_bytes(), held_bytes);
                              void* memory = nullptr;
                              cudaMallocAsync(&memory, bytes, stream);
                              held_bytes += held[memory] = bytes;
                              return memory;
                            },
                            [&](void* memory, std::size_t bytes, void* /*on*/) {
                              EXPECT_EQ(held.extract(memory).mapped(), bytes);
                              held_bytes -= bytes;
                              cudaFreeAsync(memory, stream);
                            }};
  {
    Context context({.device = "cuda", .stream = stream, .allocator = allocator});
    EXPECT_NEAR(simulate(context, kWalk).eigenvalues[0] / first_on_the_cpu(), 1, 1e-4);
    EXPECT_FALSE(held.empty());
    exhausted = true;
    try {
      simulate(context, kWalk);
      ADD_FAILURE();
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::too_large);
    }
  }
  EXPECT_TRUE(held.empty());
}

TEST_F(Caller, PanelsShrinkWhenMemoryRunsOut) {
  bool short_of_memory = false;
  const Allocator allocator{
      [&](std::size_t bytes, void*) {
        void* memory = nullptr;
        if (!short_of_memory || bytes < 100'000) cudaMallocAsync(&memory, bytes, stream);
        return memory;
      },
      [&](void* memory, std::size_t, void*) { cudaFreeAsync(memory, stream); }};
  Context context({.device = "cuda", .stream = stream, .allocator = allocator});
  Matrix data(kWalk.steps, kWalk.dims);
  generate_trajectory(context, kWalk, data.view());
  short_of_memory = true;
  const SimulationResult simulated = simulate(context, kWalk);
  const PcaResult analysed = pca(context, data.view());
  for (const auto& [values, run] :
       {std::pair{simulated.eigenvalues, simulated.run}, {analysed.eigenvalues, analysed.run}}) {
    EXPECT_NEAR(values[0] / first_on_the_cpu(), 1, 1e-4);
    EXPECT_TRUE(run.notes.at(0).starts_with("memory ran short"));
  }
}

TEST_F(Caller, ThreadsAreIndependentAndKeepTheirDevice) {
  const double expected = first_on_the_cpu();
  const auto work = [&](int own, const char* device) {
    cudaSetDevice(own);
    int current = -1;
    {
      Context context({.device = device});
      EXPECT_TRUE(context.device().starts_with("cuda:1"));
      const GramAccumulator outlives_its_calls(context, 4);
      EXPECT_NEAR(simulate(context, kWalk).eigenvalues[0] / expected, 1, 1e-4);
      EXPECT_THROW(pca(context, Matrix(1, 1).view()), Error);
      cudaGetDevice(&current);
      EXPECT_EQ(current, own);
    }
    cudaGetDevice(&current);
    EXPECT_EQ(current, own);
  };
  const std::jthread first(work, 0, "cuda:1");
  const std::jthread second(work, 1, "cuda");
}

}  // namespace
