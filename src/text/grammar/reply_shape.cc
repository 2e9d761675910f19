#include "text/grammar/reply_shape.h"

#include <algorithm>

#include "base/error.h"

namespace longskim {
namespace {

constexpr std::string_view kReasoningWord = "qzReasoning";
constexpr std::string_view kAnswerWord = "qzAnswer";
constexpr int64_t kLongestTail = 32;

}  // namespace

std::vector<Symbols> split_at(Symbols text, std::initializer_list<std::string_view> words) {
  std::vector<Symbols> parts;
  for (const std::string_view word : words) {
    const size_t at = text.find(as_symbols(word));
    if (at == Symbols::npos) throw BadInput("this chat format's replies cannot be constrained");
    parts.push_back(text.substr(0, at));
    text.erase(0, at + word.size());
  }
  parts.push_back(std::move(text));
  return parts;
}

ReplyShape::ReplyShape(const ChatFormat& format, const Tokenizer& tokenizer, const Chat& chat)
    : format_(format),
      tokenizer_(tokenizer),
      probe_{.messages = {{Role::kUser, "?"}},
             .effort = chat.effort,
             .keeps_reasoning = chat.keeps_reasoning} {
  if (const auto tools = chat.all_tools(); !tools.empty()) probe_.tools = {*tools[0]};
  for (const Message& message : chat.messages) earlier_calls_ += message.calls.size();
}

std::vector<TokenId> ReplyShape::ids_after(std::vector<Message> more, const Chat& chat) const {
  Chat longer = chat;
  std::ranges::move(more, std::back_inserter(longer.messages));
  return format_.render(longer).encode(tokenizer_).ids;
}

Symbols ReplyShape::written(Message reply) const {
  Chat chat = probe_;
  chat.keeps_reasoning = true;
  const auto spell = [&](std::vector<Message> more) {
    Symbols symbols;
    for (const TokenId id : ids_after(std::move(more), chat)) {
      symbols += tokenizer_.is_text(id) ? as_symbols(tokenizer_.bytes(id))
                                        : Symbols(1, kFirstControl + id);
    }
    return symbols;
  };
  const Symbols prompt = spell({});
  Symbols text = spell({std::move(reply)});
  text.erase(text.begin(), std::ranges::mismatch(text, prompt).in1);

  Symbols stops;
  for (const TokenId id : format_.stop_tokens(tokenizer_)) stops.push_back(kFirstControl + id);
  if (const size_t stop = text.find_first_of(stops); stop != Symbols::npos)
    return text.substr(0, stop);
  // Where a turn ends by the start of the next, that is also how the prompt ends.
  text.erase(std::mismatch(text.rbegin(), text.rend(), prompt.rbegin(), prompt.rend()).first.base(),
             text.end());
  return text;
}

std::optional<std::string> ReplyShape::sample_reasoning() const {
  if (format_.parser(probe_, tokenizer_)->channel() == OutputParser::Channel::kAnswer) return {};
  return std::string(kReasoningWord);
}

ReplyShape::Frame ReplyShape::frame() const {
  const Symbols text = written({Role::kAssistant, kAnswerWord.data(), sample_reasoning()});
  if (text.find(as_symbols(kReasoningWord)) == Symbols::npos) {
    const std::vector<Symbols> parts = split_at(text, {kAnswerWord});
    return {false, {}, parts[0], parts[1]};
  }
  const std::vector<Symbols> parts = split_at(text, {kReasoningWord, kAnswerWord});
  return {true, parts[0], parts[1], parts[2]};
}

Symbols ReplyShape::call(const std::string& tool, const std::string& arguments) const {
  // Kimi K2 has the model write the id, in this form. No other format shows it.
  const std::string id = fmt::format("functions.{}:{}", tool, earlier_calls_);
  const Symbols text = written({.role = Role::kAssistant,
                                .reasoning = sample_reasoning(),
                                .calls = {{id, tool, arguments}}});
  const size_t reasoning = text.find(as_symbols(kReasoningWord));
  return reasoning == Symbols::npos ? text : text.substr(reasoning + kReasoningWord.size());
}

std::vector<TokenId> ReplyShape::as_returned(std::span<const TokenId> reply, OutputParser& parser,
                                             bool was_cut) const {
  std::string reasoning, answer;
  std::vector<ToolCall> calls;
  for (size_t i = 0; i <= reply.size(); ++i) {
    const ReplyDelta delta = i < reply.size() ? parser.push(reply[i]) : parser.finish();
    reasoning += delta.reasoning;
    answer += delta.content;
    for (const CallDelta& call : delta.calls) {
      const std::string space = call.name_space.empty() ? "" : call.name_space + "::";
      if (call.index == calls.size()) calls.push_back({call.id, space + call.name});
      calls.back().arguments += call.arguments;
    }
  }
  if (was_cut && !calls.empty()) return {};
  Symbols text = written({Role::kAssistant, answer, reasoning, calls});
  if (was_cut) {
    const Frame around = frame();
    const bool was_reasoning = parser.channel() == OutputParser::Channel::kReasoning;
    const Symbols closing =
        (was_reasoning ? around.before_answer : Symbols()) + around.after_answer;
    if (!text.ends_with(closing)) return {};
    text.resize(text.size() - closing.size());
  }
  return encode(text);
}

int64_t ReplyShape::unstable_tail() const {
  const std::vector<TokenId> now = ids_after({}, probe_);
  const std::vector<TokenId> next =
      ids_after({{Role::kAssistant, "!"}, {Role::kUser, "?"}}, probe_);
  const int64_t tail = now.end() - std::ranges::mismatch(now, next).in1;
  return tail <= kLongestTail ? tail : 0;
}

std::vector<TokenId> ReplyShape::encode(const Symbols& symbols) const {
  Prompt prompt;
  for (const char32_t symbol : symbols) {
    if (symbol < kFirstControl) {
      prompt.text(std::string(1, static_cast<char>(symbol)));
    } else {
      prompt.control(tokenizer_.bytes(static_cast<TokenId>(symbol - kFirstControl)));
    }
  }
  return prompt.encode(tokenizer_).ids;
}

}  // namespace longskim
