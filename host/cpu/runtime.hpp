#pragma once

#include "backend/array.hpp"

namespace gramscope::detail {

/// Host memory, and OpenMP's threads. Calls finish before they return.
class CpuRuntime final : public Runtime {
 public:
  explicit CpuRuntime(int threads) : threads_(threads) {}
  ~CpuRuntime() override { workspace_ = {}; }

  MemorySpace space() const override { return MemorySpace::host; }
  void* native_stream() const override { return nullptr; }
  void enter() override;
  void leave() noexcept override;
  Index free_memory() const override;
  void* allocate(Index bytes) override;
  void release(void* memory, Index bytes) noexcept override;
  std::shared_ptr<void> allocate_shared(Index bytes) override;
  void copy(ConstMatrixView from, MatrixView to) override;
  void copy_after(Event& /*event*/, ConstMatrixView from, MatrixView to) override {
    copy(from, to);
  }
  std::unique_ptr<Uploader> make_uploader(Index slot_bytes) override;
  std::unique_ptr<Event> make_event() override { return std::make_unique<Event>(); }
  void synchronize() override {}

  int threads() const { return threads_; }
  /// Scratch for one operation at a time. It is kept until the public call ends.
  float* workspace(Index words);

 private:
  int threads_;
  int depth_ = 0;
  int callers_threads_ = 0;
  Array workspace_;
};

}  // namespace gramscope::detail
