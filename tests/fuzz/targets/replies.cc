// What a model writes, and what holds it to a schema.

#include "base/random.h"
#include "fuzz/targets.h"
#include "text/chat_models.h"
#include "text/grammar/schema.h"
#include "text/utf8_stream.h"

namespace longskim::fuzz {
namespace {

struct Speaker {
  std::unique_ptr<ChatFormat> format;
  Tokenizer tokenizer;
};

const Speaker& speaker_of(std::string_view format) {
  static const auto kSpeakers = [] {
    std::map<std::string_view, Speaker> speakers;
    for (const auto& [name, model_type] : kToolFormats) {
      const ChatModel model(model_type);
      speakers.emplace(name,
                       Speaker{load_chat_format(model.folder.path(), name), model.tokenizer()});
    }
    return speakers;
  }();
  if (!kSpeakers.contains(format)) throw BadInput("no such format");
  return kSpeakers.at(format);
}

}  // namespace

// A line with a format's name, and a '!' if thinking is off. Then the reply.
void output_parser(std::string_view input) {
  static const Chat kChat = read_chat(R"({
    "messages": [{"role": "user", "content": "?"}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {
      "s": {"type": "string"}, "n": {"type": "integer"}, "any": {}}}}}]})");
  const std::string_view line = input.substr(0, input.find('\n'));
  const Speaker& speaker = speaker_of(line.substr(0, line.find('!')));
  Chat chat = kChat;
  if (line.ends_with('!')) chat.effort = Effort::kNone;

  const auto parser = speaker.format->parser(chat, speaker.tokenizer);
  std::vector<std::string> arguments;
  bool is_faulty = false;
  const auto check = [](const std::string& text) { LONGSKIM_CHECK(valid_text(text) == text); };
  const auto take = [&](const ReplyDelta& delta) {
    for (const std::string& text : {delta.reasoning, delta.content, delta.fault}) check(text);
    for (const CallDelta& call : delta.calls) {
      for (const std::string& text : {call.name, call.id, call.arguments}) check(text);
      if (call.index == arguments.size()) arguments.emplace_back();
      LONGSKIM_CHECK(call.index + 1 == arguments.size());
      arguments.back() += call.arguments;
    }
    is_faulty |= !delta.fault.empty();
  };
  const std::string_view reply = input.substr(std::min(line.size() + 1, input.size()));
  for (const TokenId id : script(speaker.tokenizer, reply)) take(parser->push(id));
  take(parser->finish());
  if (is_faulty) throw Error("the reply is faulty");
  for (const std::string& text : arguments) {
    const auto value = JsonValue::try_parse(text);
    LONGSKIM_CHECK(value && value->is_object());
  }
}

// A random walk through the grammar must never be stuck, and may end only on JSON.
void schema(std::string_view input) {
  constexpr size_t kLongestWalk = 100;
  const JsonValue parsed = JsonValue::parse(input, "schema");
  Grammar grammar;
  const Grammar::Items root = grammar.rule({SchemaCompiler(grammar, &parsed).value(&parsed)});
  if (!grammar.prune(root)) throw BadInput("nothing satisfies the schema");
  GrammarMatcher matcher(std::move(grammar), root);

  Random random(input.size());
  std::string text;
  for (auto state = matcher.start(); !matcher.may_end(state);) {
    if (text.size() == kLongestWalk) return;
    auto byte = static_cast<uint8_t>(random.below(2) == 0 ? R"("]},\)"[random.below(5)]
                                                          : random.below(256));
    for (int tried = 0; matcher.step(state, byte) == GrammarMatcher::kDead; ++byte)
      LONGSKIM_CHECK(++tried < 256);
    state = matcher.step(state, byte);
    text += static_cast<char>(byte);
  }
  LONGSKIM_CHECK(JsonValue::try_parse(text));
}

}  // namespace longskim::fuzz
