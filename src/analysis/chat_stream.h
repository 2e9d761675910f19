// Puts a streamed chat completion back together, and notes when its parts arrived.
#pragma once

#include <map>

#include "analysis/json_fields.h"
#include "base/stage_timer.h"

namespace longskim {

// An assistant's message, built from the pieces that a stream or an output parser gives.
struct GrowingMessage {
  struct Call {
    std::string id, name, arguments;
  };

  // As a later request sends it back.
  Json json() const;

  std::string reasoning, content;
  std::map<int64_t, Call> calls;  // by index
};

class ChatStream {
 public:
  // Any part of the body. Throws TransientFailure for an event that is an error, or is not JSON.
  void push(std::string_view bytes);

  // Throws TransientFailure if the body ended before the reply did.
  void finish();

  GrowingMessage message;
  std::string finish_reason, fingerprint;
  Json usage = Json::value_t::null;  // until the stream reports it

  // Seconds from the stream's creation. A tool call counts as an answer.
  std::optional<double> first_reasoning, first_answer;
  double seconds = 0;

 private:
  void take_line(std::string_view line);
  void take_delta(const Json& delta);

  Stopwatch watch_;
  std::string line_;
  int64_t bytes_ = 0;
};

}  // namespace longskim
