// What OpenAI's chat completions and completions share: a list of choices, and their usage.
#pragma once

#include "server/dialect.h"

namespace longskim {

class ChoicesDialect : public Dialect {
 public:
  void open() override { keep_alive({}); }
  void keep_alive(const Result& result) override;
  void end_task(const Result& result) override;
  void close(std::span<const Result> results) override;
  void fail(const ApiError& error) override { send(openai_error(error)); }
  JsonValue whole(std::span<const Result> results) override;

 protected:
  ChoicesDialect(const ServedModel& model, const RequestField& body, std::string_view id_prefix,
                 const char* whole_kind, const char* chunk_kind);

  // A choice's own fields: in a chunk that says nothing, and in a whole reply.
  virtual JsonValue silence() const = 0;
  virtual JsonValue all_of(const Result& result) const = 0;
  virtual JsonValue logprobs(const Result& result, size_t first) const = 0;

  // With the scores that have not been sent, if there is a result.
  JsonValue chunk(JsonValue fields, const Result* result = nullptr, Out finish_reason = {});

 private:
  JsonValue envelope(const char* kind, JsonValue choices) const;

  const char* whole_kind_;
  const char* chunk_kind_;
  const bool ends_with_usage_;
  size_t task_ = 0;
  size_t scores_sent_ = 0;
};

}  // namespace longskim
