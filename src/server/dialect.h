// An API: how it spells a request, and how it tells of the reply, streamed or whole. One object
// serves one request.
#pragma once

#include "base/stage_timer.h"
#include "server/api_error.h"
#include "server/json_out.h"
#include "server/task.h"
#include "text/utf8_stream.h"

namespace longskim {

// A stretch of a reply that is all of one kind.
struct Part {
  enum class Kind { kReasoning, kText, kCall } kind;
  std::string text;  // a call's arguments
  std::string id, name, name_space;
};

struct ScoredToken {
  TokenId id;
  std::optional<TokenScore> score;  // absent for a prompt's first token
};

enum class Stop { kEnd, kStopString, kCalls, kMaxTokens, kContextFull };

// A reply so far.
struct Result {
  std::string joined(Part::Kind kind) const;
  bool is_cut() const { return stop == Stop::kMaxTokens || stop == Stop::kContextFull; }

  std::vector<Part> parts;
  std::vector<ScoredToken> scores;  // of the answer's tokens, if asked for
  Stop stop = Stop::kEnd;
  std::string stop_string;
  int64_t tokens = 0, reasoning_tokens = 0;
  Progress progress;
  std::optional<double> first_reasoning_seconds, first_answer_seconds;
  StageTimes stages;
  std::vector<std::string> warnings;
};

class Dialect {
 public:
  virtual ~Dialect() = default;

  // For a stream: open(); then for each task its parts, each as begin_part(), extend_part() and
  // end_part() of the result's last, and end_task(); then close(). fail() may end it anywhere.
  virtual void open() = 0;
  virtual void begin_part(const Result& /*result*/) {}
  virtual void extend_part(const Result& result, const std::string& text) = 0;
  virtual void end_part(const Result& /*result*/) {}
  virtual void keep_alive(const Result& result) = 0;
  virtual void end_task(const Result& result) = 0;
  virtual void close(std::span<const Result> /*results*/) {}
  virtual void fail(const ApiError& error) = 0;

  virtual JsonValue whole(std::span<const Result> results) = 0;

  std::vector<Task> tasks;
  bool streams = false;
  bool shows_progress = false;
  std::function<void(std::string_view)> write;

 protected:
  Dialect(const ServedModel& model, const RequestField& body, std::string_view id_prefix);

  void send(const JsonValue& data) const;
  void send_named(const JsonValue& data) const;  // by its "type"

  // Adds what every dialect's reply has: "system_fingerprint", "warnings" and "longskim".
  JsonValue with_report(JsonValue reply, const Result& result) const;

  const ServedModel& model_;
  const std::string id_;
  const int64_t created_;
};

using DialectReader = std::unique_ptr<Dialect>(const ServedModel& model, const JsonValue& body);
DialectReader read_chat_completion, read_completion, read_message_request, read_response_request;

// A Messages request as a chat-completions one.
JsonValue message_request_as_chat(const JsonValue& body, std::vector<std::string>& warnings);

std::string random_id(std::string_view prefix);

JsonValue openai_error(const ApiError& error);
JsonValue anthropic_error(const ApiError& error);

}  // namespace longskim
