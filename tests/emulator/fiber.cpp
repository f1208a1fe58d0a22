// ucontext starts a fiber, and the compiler's own setjmp switches to and from it afterwards. That
// is portable, and spares the system call that swapcontext makes each time.
#include "fiber.hpp"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

// Null without AddressSanitizer.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace emulator {
namespace {

constexpr std::size_t kStackBytes = std::size_t{64} << 10;
Fiber* running = nullptr;

void announce_switch(void** fake_stack, const void* stack, std::size_t size) {
  if (__sanitizer_start_switch_fiber != nullptr) {
    __sanitizer_start_switch_fiber(fake_stack, stack, size);
  }
}

void announce_arrival(void* fake_stack, const void** left_stack, std::size_t* left_size) {
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(fake_stack, left_stack, left_size);
  }
}

/// It may not share a function with __builtin_setjmp.
[[gnu::noinline, gnu::no_sanitize("address")]] void land(void** buffer) {
  __builtin_longjmp(buffer, 1);
}

[[gnu::noinline, gnu::no_sanitize("address")]] void enter(void** from, const ucontext_t& context) {
  if (__builtin_setjmp(from) == 0) setcontext(&context);
}

}  // namespace

Fiber::Fiber(void (*entry)()) : entry_(entry), stack_(kStackBytes) {}

[[gnu::noinline, gnu::no_sanitize("address")]] void Fiber::jump(JumpBuffer& from, JumpBuffer& to) {
  if (__builtin_setjmp(from.data()) == 0) land(to.data());
}

void Fiber::start() {
  announce_arrival(nullptr, &running->outer_stack_, &running->outer_size_);
  running->entry_();
}

void Fiber::resume() {
  running = this;
  void* fake_stack = nullptr;
  announce_switch(&fake_stack, stack_.data(), stack_.size());
  if (started_) {
    jump(outside_, inside_);
  } else {
    started_ = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack_.data();
    context.uc_stack.ss_size = stack_.size();
    makecontext(&context, start, 0);
    enter(outside_.data(), context);
  }
  announce_arrival(fake_stack, nullptr, nullptr);
}

void Fiber::pause() {
  Fiber& self = *running;
  void* fake_stack = nullptr;
  announce_switch(&fake_stack, self.outer_stack_, self.outer_size_);
  jump(self.inside_, self.outside_);
  announce_arrival(fake_stack, &self.outer_stack_, &self.outer_size_);
}

}  // namespace emulator
