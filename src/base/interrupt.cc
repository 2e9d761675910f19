#include "base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace longskim {
namespace {

std::atomic<bool> requested{false};

void on_interrupt(int number) {
  if (requested.exchange(true)) _exit(128 + number);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

void catch_termination() {
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
}

void request_interrupt() { requested = true; }

bool interrupt_requested() { return requested; }

void clear_interrupt() { requested = false; }

void throw_if_interrupted() {
  if (requested) throw Interrupted();
}

}  // namespace longskim
