// Ctrl-C as a flag that long loops poll, so that work stops at a point where nothing is lost.
#pragma once

#include "base/error.h"

namespace longskim {

class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

// After this call the first SIGINT sets the flag and makes blocking calls return EINTR. A second
// one, while the flag is still set, ends the process at once.
void catch_interrupts();

// SIGTERM then sets the flag too.
void catch_termination();

void request_interrupt();
bool interrupt_requested();
void clear_interrupt();
void throw_if_interrupted();

}  // namespace longskim
