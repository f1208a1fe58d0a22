#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace emulator {

/// A stack of its own on which a function can pause. It pauses only back to whoever resumed it.
class Fiber {
 public:
  /// `entry` must never return.
  explicit Fiber(void (*entry)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void resume();
  /// Called on the running fiber.
  static void pause();

 private:
  using JumpBuffer = std::array<void*, 5>;
  static void start();
  static void jump(JumpBuffer& from, JumpBuffer& to);

  void (*entry_)();
  std::vector<char> stack_;
  bool started_ = false;
  JumpBuffer inside_{};
  JumpBuffer outside_{};
  const void* outer_stack_ = nullptr;
  std::size_t outer_size_ = 0;
};

}  // namespace emulator
