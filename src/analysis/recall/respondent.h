// Whoever answers the questions: a model that runs here, or an endpoint.
#pragma once

#include <stop_token>

#include "analysis/chat_stream.h"
#include "analysis/recall/haystack.h"
#include "analysis/recall/tracer.h"

namespace longskim::recall {

// The same for every question of a sweep.
struct ReplyOptions {
  int64_t max_tokens = 2048;
  double temperature = 0;
  uint64_t seed = 0;
};

struct Inquiry {
  const Json& request;  // of chat completions, with only the fields that shape the prompt
  const Question& question;
  Intervention intervention = Intervention::kNone;
  TraceSink trace;
};

struct Answer {
  GrowingMessage message;
  bool was_cut = false;  // by the limit on its length
  int64_t prompt_tokens = 0;
  int64_t reply_tokens = 0;
  Json details = Json::object();  // timings, and what a tracer found
};

// Estimates, in seconds.
struct Pace {
  double document, reply_token;
};

class Respondent {
 public:
  virtual ~Respondent() = default;

  // "model", "fingerprint", and whatever else would change the answers.
  virtual Json description() const = 0;

  // The longest prompt to put into `context`, which leaves room for the reply where the model's
  // limit is known. Throws BadInput for a context past that limit.
  virtual int64_t prompt_room(int64_t context) const = 0;

  // Whether it can tell, and change, what was selected. If so, whether any layer selects.
  virtual bool shows_selections() const = 0;
  virtual bool is_sparse() const = 0;

  virtual int64_t count_tokens(const Json& request) = 0;
  virtual Pace pace(int64_t context) = 0;

  // Throws Error if there is no answer to judge. Threads may share an endpoint.
  virtual Answer answer(const Inquiry& inquiry, const std::stop_token& stop) = 0;
};

// The request that asks a question about a document.
inline Json request_about(const std::string& document, const std::string& question,
                          const std::optional<std::string>& effort) {
  Json request = {{"messages", {{{"role", "user"}, {"content", document + "\n\n" + question}}}}};
  if (effort) request["reasoning_effort"] = *effort;
  return request;
}

}  // namespace longskim::recall
