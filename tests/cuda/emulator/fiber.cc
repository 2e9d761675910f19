#include "cuda/emulator/fiber.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/check.h"

extern "C" {
// Present only under AddressSanitizer, which has to know whose stack is in use.
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void** fake_stack,
                                                                              const void* stack,
                                                                              size_t bytes);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(
    void* fake_stack, const void** left_stack, size_t* left_bytes);

// Pushes the registers that a callee must keep, changes stacks, pops them, and returns.
void longskim_switch_stacks(void** saved, void* next);
}

#if defined(__x86_64__)
constexpr int kFrameWords = 8;  // six registers, where to return, and a word for alignment
constexpr int kReturnWord = 6;
asm(R"(
  .pushsection .text
longskim_switch_stacks:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int kFrameWords = 40;  // twenty registers, each in a slot of 16 bytes
constexpr int kReturnWord = 0;
asm(R"(
  .pushsection .text
  .balign 4
longskim_switch_stacks:
  .irp r, d8, d9, d10, d11, d12, d13, d14, d15, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30
  str \r, [sp, -16]!
  .endr
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  .irp r, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, d15, d14, d13, d12, d11, d10, d9, d8
  ldr \r, [sp], 16
  .endr
  ret
  .popsection
)");
#else
#error "The emulator cannot switch stacks on this processor"
#endif

namespace longskim::emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;  // a sanitizer's report needs most of it
constexpr size_t kGuardBytes = 64 << 10;

Fiber* leaving = nullptr;
Fiber* entering = nullptr;

}  // namespace

Fiber::Fiber(void (*body)()) : body_(body), stack_bytes_(kStackBytes) {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  LONGSKIM_CHECK(mapping != MAP_FAILED && mprotect(mapping, kGuardBytes, PROT_NONE) == 0);
  auto* stack = static_cast<std::byte*>(mapping) + kGuardBytes;
  stack_ = stack;

  static size_t count = 0;
  const size_t stagger = count++ % 32 * 384;  // or all stacks would compete for a few cache sets
  void** frame = reinterpret_cast<void**>(stack + kStackBytes - stagger) - kFrameWords;
  frame[kReturnWord] = reinterpret_cast<void*>(&start);
  stack_pointer_ = frame;
}

void Fiber::switch_to(Fiber& next) {
  leaving = this;
  entering = &next;
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(&fake_stack, next.stack_, next.stack_bytes_);
  }
  longskim_switch_stacks(&stack_pointer_, next.stack_pointer_);
  resume(fake_stack);
}

void Fiber::resume(void* fake_stack) {
  if (__sanitizer_finish_switch_fiber) {
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack_, &leaving->stack_bytes_);
  }
}

void Fiber::start() {
  resume(nullptr);
  entering->body_();
  std::abort();
}

}  // namespace longskim::emulator
