// POST /v1/completions: no chat format and no parsing. Several prompts run one after another.
#include "server/dialects/choices.h"

namespace longskim {
namespace {

constexpr int64_t kDefaultCompletionTokens = 16;
constexpr size_t kMostPrompts = 1024;

class Completion final : public ChoicesDialect {
 public:
  Completion(const ServedModel& model, const RequestField& body)
      : ChoicesDialect(model, body, "cmpl-", "text_completion", "text_completion") {
    if (!body["suffix"].text_or_empty().empty())
      body["suffix"].refuse("none: text cannot be inserted");
    if (body["best_of"].integer(1, INT64_MAX) > 1) body["best_of"].refuse("1");
    const RequestField prompt = body["prompt"];
    std::vector<RequestField> prompts =
        prompt.is(JsonValue::Kind::kArray) ? prompt.items() : std::vector{prompt};
    if (prompts.empty() || prompts[0].is(JsonValue::Kind::kInteger)) prompts = {prompt};
    if (prompts.size() > kMostPrompts)
      prompt.refuse(fmt::format("at most {} prompts", kMostPrompts));
    for (const RequestField& each : prompts) {
      Task& task = tasks.emplace_back();
      Request& request = task.request;
      request.prompt = read_prompt(model, each, task.warnings);
      request.stop_tokens = model.defaults.stop_tokens;
      read_settings(model, body, task);
      request.max_tokens = request.max_tokens.value_or(kDefaultCompletionTokens);
      request.top_scores = body["logprobs"].integer(0, 20);
      task.echoes_prompt = body["echo"].flag() == true;
      request.scores_prompt = task.echoes_prompt && request.top_scores;
    }
  }

  void extend_part(const Result& result, const std::string& text) override {
    send(chunk(object({{"text", text}}), &result));
  }

 private:
  JsonValue silence() const override { return object({{"text", ""}}); }
  JsonValue all_of(const Result& result) const override {
    return object({{"text", result.joined(Part::Kind::kText)}});
  }

  JsonValue logprobs(const Result& result, size_t first) const override {
    JsonValue tokens = array(), chosen = array(), others = array(), offsets = array();
    int64_t characters = 0;
    for (size_t i = 0; const auto& [id, score] : result.scores) {
      const std::string_view bytes = model_.tokenizer.bytes(id);
      if (i++ >= first) {
        tokens.items.push_back(Out(valid_text(bytes)));
        chosen.items.push_back(score ? Out(double{score->logprob}) : Out());
        others.items.push_back(score ? likeliest(*score) : JsonValue());
        offsets.items.push_back(Out(characters));
      }
      characters += std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
    }
    return object({{"tokens", tokens},
                   {"token_logprobs", chosen},
                   {"top_logprobs", others},
                   {"text_offset", offsets}});
  }

  // Parts of characters all read as U+FFFD. The likeliest of them stays.
  JsonValue likeliest(const TokenScore& score) const {
    JsonValue by_text = object({});
    for (const auto& [id, logprob] : score.likeliest) {
      const std::string text = valid_text(model_.tokenizer.bytes(id));
      if (!by_text.find(text)) by_text.set(text, Out(double{logprob}));
    }
    return by_text;
  }
};

}  // namespace

std::unique_ptr<Dialect> read_completion(const ServedModel& model, const JsonValue& body) {
  return std::make_unique<Completion>(model, RequestField(body));
}

}  // namespace longskim
