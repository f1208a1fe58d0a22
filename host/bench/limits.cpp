#include "bench/limits.hpp"

#include <cmath>
#include <cstring>

#include "cpu/peak.hpp"

namespace gramscope::detail {
namespace {

/// Each piece of work has n × 4n entries, for an n that doubles between these.
constexpr Index kFirstLimitOrder = 64;
constexpr Index kLastLimitOrder = 4096;
constexpr Index kLimitAspect = 4;

/// The shortest of two to five calls, each with the device's queue drained.
double best_seconds(Job& job, double seconds, const std::function<void()>& work) {
  constexpr int kMostCalls = 5;
  Runtime& runtime = job.device().runtime();
  runtime.synchronize();
  double best = HUGE_VAL;
  for (int call = 0; call < 2 || (call < kMostCalls && call * best < seconds); ++call) {
    job.stop.check();
    best = std::min(best, seconds_of_call([&] {
                      work();
                      runtime.synchronize();
                    }));
  }
  return best;
}

/// `time_at(n)` times work that holds at most two float64 arrays of n × 4n. Returns the last n, and
/// its time.
std::pair<Index, double> time_largest(Job& job, double seconds,
                                      const std::function<double(Index)>& time_at) {
  const auto fits = [&](Index order) {
    return 2 * bytes_of(order, kLimitAspect * order) <= job.budget.available();
  };
  for (Index order = kFirstLimitOrder;; order *= 2) {
    const double time = time_at(order);
    if (order == kLastLimitOrder || time >= seconds || !fits(2 * order)) return {order, time};
  }
}

double upload_limit(Job& job, double seconds) {
  const auto bytes_at = [](Index order) { return kLimitAspect * order * order; };
  const auto [largest, time] = time_largest(job, seconds, [&](Index order) {
    const Index bytes = bytes_at(order);
    const std::unique_ptr<Uploader> uploader = job.device().runtime().make_uploader(bytes);
    auto* values = static_cast<float*>(std::memset(uploader->host_buffer(0), 0, bytes));
    return best_seconds(job, seconds, [&] { uploader->upload(0, view_of(values, 1, bytes / 4)); });
  });
  return static_cast<double>(bytes_at(largest)) / time;
}

}  // namespace

double product_limit(Job& job, ElementType type, double seconds) {
  if (!job.backends.has_gpu()) {
    constexpr int kMostPasses = 40;
    const auto start = std::chrono::steady_clock::now();
    double best = multiply_add_rate(type);
    for (int pass = 1; pass < kMostPasses && seconds_since(start) < seconds; ++pass)
      best = std::max(best, multiply_add_rate(type));
    return best;
  }
  Backend& device = job.device();
  const auto [largest, time] = time_largest(job, seconds, [&](Index order) {
    const Array operand(device, order, kLimitAspect * order, type);
    // Tensor cores are fastest where they keep their own sums.
    const Array out(device, order, order,
                    is_wide(type) ? ElementType::float64 : ElementType::float32);
    device.noise({}, operand);
    return best_seconds(job, seconds, [&] { device.product(operand, operand, {}, out); });
  });
  return static_cast<double>(2 * kLimitAspect * largest * largest * largest) / time;
}

double copy_limit(Job& job, double seconds) {
  Backend& device = job.device();
  const auto [largest, time] = time_largest(job, seconds, [&](Index order) {
    const Array from = Array::zeros(device, order, kLimitAspect * order);
    const Array to(device, from.rows, from.cols);
    return best_seconds(job, seconds, [&] { device.copy(from, to); });
  });
  return 2 * bytes_of(largest, kLimitAspect * largest) / time;
}

void measure_limits(Job& job, double seconds, DeviceLimits& limits) {
  const Traits traits = job.device().traits();
  limits.float64_rate = product_limit(job, ElementType::float64, seconds);
  limits.float32_rate = product_limit(job, ElementType::float32, seconds);
  if (traits.bfloat16_products)
    limits.half_rate = product_limit(job, ElementType::bfloat16, seconds);
  limits.memory_bandwidth = copy_limit(job, seconds);
  if (job.backends.has_gpu()) limits.transfer_bandwidth = upload_limit(job, seconds);
}

double limit_for(const DeviceLimits& limits, std::string_view product) {
  const auto names = [&](std::string_view type) { return product.find(type) != product.npos; };
  if (names("float16")) return limits.half_rate;
  return names("float32") ? limits.float32_rate : limits.float64_rate;
}

Traits with_limits(Traits traits, const DeviceLimits& limits) {
  const auto take = [](double& nominal, double measured) {
    if (measured > 0) nominal = measured;
  };
  // Noise is bound by arithmetic too, so it gains or loses as float32 does.
  take(traits.normals_rate, traits.normals_rate * limits.float32_rate / traits.float32_rate);
  take(traits.float64_rate, limits.float64_rate);
  take(traits.float32_rate, limits.float32_rate);
  take(traits.half_rate, traits.bfloat16_products ? limits.half_rate : limits.float32_rate);
  take(traits.memory_bandwidth, limits.memory_bandwidth);
  if (traits.transfer_bandwidth > 0) take(traits.transfer_bandwidth, limits.transfer_bandwidth);
  take(traits.start_seconds, limits.start_seconds);
  return traits;
}

}  // namespace gramscope::detail
