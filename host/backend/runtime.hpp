// The half of the seam that computes nothing: a backend's memory, its stream and its transfers.
#pragma once

#include <memory>
#include <span>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// A point in a runtime's stream, as a `cudaEvent_t` is. The base class is that of a runtime whose
/// calls finish before they return.
class Event {
 public:
  virtual ~Event() = default;
  /// Moves it behind all the work that is queued now.
  virtual void record() {}
  /// Waits for the work before it.
  virtual void synchronize() {}
};

/// Double-buffers panels from host threads to the device, so that filling one slot overlaps with
/// copying and using the other.
class Uploader {
 public:
  virtual ~Uploader() = default;
  /// Waits until the slot's last upload has left its host buffer, and returns that buffer.
  virtual void* host_buffer(int slot) = 0;
  /// `filled` starts at the slot's host buffer. The result is valid until the slot's next upload.
  virtual ConstMatrixView upload(int slot, ConstMatrixView filled) = 0;
};

struct Copy {
  ConstMatrixView from;
  MatrixView to;
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual MemorySpace space() const = 0;
  virtual void* native_stream() const = 0;

  /// Bracket every public call: they select the device, and put back the caller's.
  virtual void enter() = 0;
  virtual void leave() noexcept = 0;

  virtual Index free_memory() const = 0;
  virtual void* allocate(Index bytes) = 0;
  virtual void release(void* memory, Index bytes) noexcept = 0;
  /// Memory that may outlive the runtime, and that others may use on any stream or GPU.
  virtual std::shared_ptr<void> allocate_shared(Index bytes) = 0;

  /// Any one type, between any spaces. It is done with host memory when it returns, for which a
  /// download waits and a small upload need not.
  virtual void copy(ConstMatrixView from, MatrixView to) = 0;
  /// The same for several, with one wait for all.
  virtual void copy_all(std::span<const Copy> copies) {
    for (const auto& [from, to] : copies) copy(from, to);
  }
  /// Copies to the host as soon as one of this runtime's events is reached, and waits for that copy
  /// alone. Work that is queued behind the event must leave `from` as it is.
  virtual void copy_after(Event& event, ConstMatrixView from, MatrixView to) = 0;
  virtual std::unique_ptr<Uploader> make_uploader(Index slot_bytes) = 0;

  virtual std::unique_ptr<Event> make_event() = 0;
  /// Waits for all queued work.
  virtual void synchronize() = 0;
};

/// Keeps a runtime entered while it lives.
class RuntimeGuard {
 public:
  explicit RuntimeGuard(Runtime& runtime) : runtime_(runtime) { runtime.enter(); }
  RuntimeGuard(const RuntimeGuard&) = delete;
  RuntimeGuard& operator=(const RuntimeGuard&) = delete;
  ~RuntimeGuard() { runtime_.leave(); }

 private:
  Runtime& runtime_;
};

/// Keeps a loop one iteration ahead of the device: the device never idles, and progress and
/// interrupts are never far behind.
class Throttle {
 public:
  explicit Throttle(Runtime& runtime)
      : older_(runtime.make_event()), newer_(runtime.make_event()) {}

  void end_iteration() {
    std::swap(older_, newer_);
    newer_->record();
    older_->synchronize();
  }

 private:
  std::unique_ptr<Event> older_;
  std::unique_ptr<Event> newer_;
};

}  // namespace gramscope::detail
