// A stack and its saved registers. swapcontext would do, but it makes a system call every time.
#pragma once

#include <cstddef>

namespace longskim::emulator {

class Fiber {
 public:
  // Stands for the ordinary thread that calls the first fiber.
  Fiber() = default;
  // Starts in `body`, which must not return. Its stack lasts as long as the process.
  explicit Fiber(void (*body)());

  // Suspends this fiber, which is the running one.
  void switch_to(Fiber& next);

 private:
  [[noreturn]] static void start();
  static void resume(void* fake_stack);

  void (*body_)() = nullptr;
  void* stack_pointer_ = nullptr;
  const void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
};

}  // namespace longskim::emulator
