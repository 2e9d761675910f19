// One thing to generate, read from a request of any dialect. These throw BadInput or ApiError,
// naming the field.
#pragma once

#include "engine/request.h"
#include "server/served_model.h"
#include "text/chat/request_field.h"

namespace longskim {

struct Task {
  Request request;
  std::unique_ptr<OutputParser> parser;  // null if the output is plain text
  std::vector<std::string> stop_strings;
  bool one_call_only = false;
  bool echoes_prompt = false;
  std::vector<std::string> warnings;
};

// From a chat-completions request, which the other chat dialects are turned into.
Task read_chat_task(const ServedModel& model, const JsonValue& body);

// Sampling, stop strings and the salt.
void read_settings(const ServedModel& model, const RequestField& body, Task& task);

// A list of token ids, or text, in which control tokens stay text.
std::vector<TokenId> read_prompt(const ServedModel& model, const RequestField& prompt,
                                 std::vector<std::string>& warnings);

void check_fits(const ServedModel& model, const Task& task);

}  // namespace longskim
