#include <algorithm>
#include <map>
#include <set>

#include "base/config.h"
#include "base/random.h"
#include "text/byte_spelling.h"
#include "text/chat_models.h"
#include "text/grammar/reply_constraint.h"

namespace longskim {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr std::string_view kRequest = R"({
  "messages": [{"role": "user", "content": "Q"}],
  "tools": [{"type": "function", "function": {"name": "f", "parameters": {
    "$defs": {"Word": {"enum": ["1", "2"]}},
    "properties": {"text": {"type": "string"}, "maybe": {"type": ["string", "null"]},
                   "word": {"$ref": "#/$defs/Word"}}}}},
    {"namespace": "files", "function": {"name": "read"}}]})";

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<std::string> calls;  // each as "NAME ARGUMENTS"
  std::string fault;

  bool operator==(const Reply&) const = default;
};

void PrintTo(const Reply& reply, std::ostream* out) {
  *out << testing::PrintToString(
      std::tie(reply.reasoning, reply.content, reply.calls, reply.fault));
}

bool is_utf8(const std::string& text) { return Utf8Stream().push(text) == text; }

Reply parse(OutputParser& parser, const std::vector<TokenId>& ids) {
  Reply reply;
  const auto append = [&](const ReplyDelta& delta) {
    EXPECT_TRUE(is_utf8(delta.reasoning) && is_utf8(delta.content));
    reply.reasoning += delta.reasoning;
    reply.content += delta.content;
    if (reply.fault.empty()) reply.fault = delta.fault;
    for (const CallDelta& call : delta.calls) {
      EXPECT_TRUE(is_utf8(call.arguments));
      if (!call.name.empty()) reply.calls.push_back(call.name + " ");
      ASSERT_EQ(call.index + 1, reply.calls.size());
      reply.calls.back() += call.arguments;
    }
  };
  for (const TokenId id : ids) append(parser.push(id));
  append(parser.finish());
  return reply;
}

Reply parse(const char* model_type, std::string_view output,
            const Chat& chat = read_chat(kRequest)) {
  const ChatModel model(model_type);
  const Tokenizer tokenizer = model.tokenizer();
  return parse(*model.format()->parser(chat, tokenizer), script(tokenizer, output));
}

// Makes replies out of the fragments that are likeliest to confuse a parser.
class ReplyMaker {
 public:
  ReplyMaker(uint64_t seed, const Tokenizer& tokenizer) : random_(seed) {
    for (TokenId id = kByteTokenizerEndOfTurn; id < tokenizer.size(); ++id) {
      markers_.emplace_back(tokenizer.bytes(id));
    }
  }

  std::string text() {
    std::string text;
    for (int64_t n = random_.below(6); n > 0; --n) {
      text += random_.below(6) == 0 ? markers_[random_.below(std::ssize(markers_))]
                                    : pick({"a", " ", "\n", "\n\n", "<", "</", ">", "\"", "\\",
                                            "&amp;", "é", "😀", "7", "null", "\t"});
    }
    return text;
  }

  std::string arguments() {
    JsonValue object{JsonValue::Kind::kObject};
    for (int64_t n = random_.below(4); n > 0; --n) {
      const char* key = pick({"text", "text", "n", "a b", "é&\"q\"", "x>y", "k="});
      const char* json = pick({"1", "-2.5", "1e-07", "true", "null", "[]", R"({"a": ["<", {}]})"});
      object.set(
          key, key == std::string("text") ? JsonValue::string(text()) : JsonValue::parse(json, ""));
    }
    return object.dump();
  }

  int64_t below(int64_t limit) { return random_.below(limit); }

 private:
  const char* pick(std::initializer_list<const char*> options) {
    return options.begin()[random_.below(std::ssize(options))];
  }

  Random random_;
  std::vector<std::string> markers_;
};

// The ids that the model would generate for `reply`: what it adds to the prompt, up to a stop.
std::vector<TokenId> generated(const ChatFormat& format, const Tokenizer& tokenizer, Chat chat,
                               const Message& reply) {
  const std::vector<TokenId> prompt = format.render(chat).encode(tokenizer).ids;
  chat.messages.push_back(reply);
  chat.keeps_reasoning = true;
  // GLM ends a turn only by starting another. V3.2 and Qwen3 drop reasoning before a user's.
  if (tokenizer.find_control("[gMASK]")) chat.messages.push_back({Role::kUser});
  std::vector<TokenId> ids = format.render(chat).encode(tokenizer).ids;
  ids.erase(ids.begin(), ids.begin() + std::ssize(prompt));
  ids.erase(std::ranges::find_first_of(ids, format.stop_tokens(tokenizer)), ids.end());
  return ids;
}

// Joins runs of bytes into longer tokens at random, and adds those to the vocabulary in `folder`.
void regroup(std::vector<std::vector<TokenId>>& outputs, const TempFolder& folder, Random random) {
  std::map<std::string, TokenId> added;
  for (std::vector<TokenId>& ids : outputs) {
    std::vector<TokenId> grouped;
    for (size_t i = 0; i < ids.size();) {
      grouped.push_back(ids[i]);
      const size_t start = i;
      const size_t end = std::min<size_t>(ids.size(), i + 1 + random.below(12));
      std::string spelling;
      for (; i < end && ids[i] < kByteTokenizerEndOfTurn; ++i) spelling += spell_byte(ids[i]);
      if (i > start + 1) {
        grouped.back() =
            added.emplace(spelling, kByteTokenizerMaxSize + added.size()).first->second;
      }
      i = std::max(i, start + 1);
    }
    ids = grouped;
  }
  std::string patch;
  for (const auto& [spelling, id] : added)
    patch += fmt::format(",{}: {}", json_quoted(spelling), id);
  const Config file = Config::read(folder / "tokenizer.json");
  write_file(folder / "tokenizer.json",
             file.patched(R"({"model": {"vocab": {)" + patch.substr(1) + "}}}").dump());
}

TEST(OutputParser, GivesARenderedReplyBackWhereverItIsSplit) {
  const Chat chat = read_chat(kRequest);
  uint64_t seed = 0;
  for (const auto& [name, model_type] : kToolFormats) {
    SCOPED_TRACE(name);
    const ChatModel model(model_type);
    const Tokenizer bytes = model.tokenizer();
    const auto format = load_chat_format("", name);
    ReplyMaker maker(++seed, bytes);
    std::vector<Reply> replies(40);
    std::vector<std::vector<TokenId>> outputs;
    for (Reply& reply : replies) {
      // GLM, Ling and Qwen3 trim their texts as they write them, and K3 drops blank reasoning.
      const std::set<std::string_view> trimming = {"glm-5.2", "ling-3.0", "qwen3"};
      const std::string edge = trimming.contains(name) ? "." : "";
      if (name != std::string("kimi-linear"))
        reply.reasoning = fmt::format("{0}{1}.{2}{0}", edge, maker.text(), maker.text());
      if (maker.below(4) > 0) reply.content = fmt::format("{0}{1}{0}", edge, maker.text());
      Message message{Role::kAssistant, reply.content, reply.reasoning};
      for (int64_t n = maker.below(3); n > 0; --n) {
        message.calls.push_back({"", "f", maker.arguments()});
        reply.calls.push_back("f " + message.calls.back().arguments);
      }
      outputs.push_back(generated(*format, bytes, chat, message));
      EXPECT_EQ(parse(*format->parser(chat, bytes), outputs.back()), reply);
    }
    regroup(outputs, model.folder, Random(seed));
    const Tokenizer longer = model.tokenizer();
    for (size_t i = 0; i < replies.size(); ++i) {
      EXPECT_EQ(parse(*format->parser(chat, longer), outputs[i]), replies[i]);
    }
  }
}

TEST(OutputParser, NeitherAddsNorDropsSpacesBesideControlTokens) {
  const Chat chat = read_chat(kRequest);
  const std::string arguments = R"({"text": " a , b .  ", "maybe": "c"})";
  const ChatModel model("kimi_k3");
  const Tokenizer tokenizer = model.tokenizer();
  const auto format = model.format();
  const std::vector<TokenId> ids =
      generated(*format, tokenizer, chat, {Role::kAssistant, "A", "R", {{"", "f", arguments}}});
  EXPECT_EQ(parse(*format->parser(chat, tokenizer), ids), (Reply{"R", "A", {"f " + arguments}}));
}

TEST(OutputParser, ReportsACallThatIsCutOffAnywhere) {
  const Chat chat = read_chat(kRequest);
  const std::string arguments = R"({"text": "é😀", "n": 12})";
  for (const auto& [name, model_type] : kToolFormats) {
    const Tokenizer tokenizer = ChatModel(model_type).tokenizer();
    const auto format = load_chat_format("", name);
    std::vector<TokenId> ids =
        generated(*format, tokenizer, chat, {Role::kAssistant, "A", "", {{"", "f", arguments}}});
    const auto answer = std::ranges::find(ids, 'A');
    const ptrdiff_t start =
        std::find_if(answer, ids.end(), [](TokenId id) { return id >= kByteTokenizerEndOfTurn; }) -
        ids.begin();
    for (; std::ssize(ids) > start; ids.pop_back()) {
      const Reply reply = parse(*format->parser(chat, tokenizer), ids);
      EXPECT_EQ(reply.content.substr(0, 1), "A");
      if (!reply.fault.empty()) continue;
      if (reply.calls.empty()) {
        EXPECT_EQ(ids.back(), tokenizer.find_control("<|sep|>")) << name;  // after the response
      } else {
        EXPECT_THAT(reply.calls, ElementsAre("f " + arguments)) << name;
      }
    }
  }
}

TEST(OutputParser, GivesValidArgumentsOrAFaultForAnyMarkup) {
  const Chat chat = read_chat(kRequest);
  Random random(1);
  for (const char* model_type : {"deepseek_v4", "glm_moe_dsa", "kimi_k3"}) {
    const ChatModel model(model_type);
    const Tokenizer tokenizer = model.tokenizer();
    const auto format = model.format();
    const ToolCall call{"", "f", R"({"text": "x", "n": [1]})"};
    const auto whole =
        generated(*format, tokenizer, chat, {Role::kAssistant, "A", "R", {call, call}});
    for (int trial = 0; trial < 300; ++trial) {
      std::vector<TokenId> ids = whole;
      const auto start = ids.begin() + random.below(std::ssize(ids));
      ids.erase(start, start + random.below(std::min<int64_t>(ids.end() - start, 40)));
      const Reply reply = parse(*format->parser(chat, tokenizer), ids);
      for (const std::string& made : reply.calls) {
        const bool is_object = written_members(made.substr(made.rfind(" {") + 1)).has_value();
        EXPECT_TRUE(is_object || !reply.fault.empty()) << made;
      }
    }
  }
}

TEST(OutputParser, KeepsCutOffReasoningOutOfTheAnswer) {
  for (const char* model_type : {"deepseek_v4", "glm_moe_dsa", "kimi_k25", "kimi_k3"}) {
    EXPECT_EQ(parse(model_type, "so\n"), Reply{"so\n"});
    EXPECT_EQ(parse(model_type, "so \xF0\x9F"), Reply{"so \uFFFD"});
  }
  EXPECT_EQ(parse("qwen3", "<think>\nso\n"), Reply{"so\n"});
}

TEST(OutputParser, StartsInTheAnswerWhenThePromptClosedTheReasoning) {
  Chat off = read_chat(kRequest);
  Chat partial = off;
  off.effort = Effort::kNone;
  partial.partial_reply = Message{Role::kAssistant, "It"};
  for (const char* model_type : {"deepseek_v4", "glm_moe_dsa", "kimi_k25", "qwen3"}) {
    EXPECT_EQ(parse(model_type, "<think>a</think>", off), (Reply{"", "<think>a</think>"}));
    EXPECT_EQ(parse(model_type, " is", partial), (Reply{"", " is"}));
  }
  EXPECT_EQ(parse("kimi_k3", "a", off), Reply{"a"});
}

TEST(OutputParser, TakesSpelledAndMisplacedMarkersAsText) {
  EXPECT_EQ(parse("qwen3", "<think>a\\</think>b</think>c"), (Reply{"a</think>b", "c"}));
  EXPECT_EQ(parse("qwen3", "<think>a<think></think>b<think>c</think>"),
            (Reply{"a<think>", "b<think>c</think>"}));
  EXPECT_EQ(parse("kimi_k3", "a\\<|close|>think\\<|sep|>b"), Reply{"a<|close|>think<|sep|>b"});
  EXPECT_EQ(parse("qwen3", "A <tool_call> tag", {}), (Reply{"", "A <tool_call> tag"}));
}

TEST(OutputParser, DropsQwensLayout) {
  EXPECT_EQ(parse("qwen3", "<think>\nso\n\n😀\n</think>\n\nyes\n\nno\n"),
            (Reply{"so\n\n😀", "yes\n\nno\n"}));
  EXPECT_EQ(parse("qwen3", "\n<think>\n\n</think>\n\nyes"), (Reply{"", "yes"}));
  EXPECT_EQ(parse("qwen3", "\nyes"), (Reply{"", "\nyes"}));
}

TEST(OutputParser, DropsLingsLayout) {
  EXPECT_EQ(parse("bailing_hybrid", "so\n\nthen\n</think>\n\nyes\n"),
            (Reply{"so\n\nthen", "yes\n"}));
  // As its instructions show a call, with more newlines than its template writes.
  EXPECT_EQ(
      parse("bailing_hybrid",
            "R</think>A\n<tool_call>f\n<arg_key>text</arg_key>\n<arg_value>\n1\n</arg_value>\n"
            "<arg_key>n</arg_key>\n<arg_value>1</arg_value>\n</tool_call>\n"
            "<tool_call>f\n</tool_call>"),
      (Reply{"R", "A", {R"(f {"text": "\n1\n", "n": 1})", "f {}"}}));
}

TEST(ReplyConstraint, HoldsLingToTheCallThatItsFormatWrites) {
  const ChatModel model("bailing_hybrid");
  const Tokenizer tokenizer = model.tokenizer();
  const auto format = model.format();
  Chat chat = read_chat(kRequest);
  chat.tool_choice = ToolChoice::kRequired;
  const auto allows = [&](std::string_view output) {
    std::vector<std::string> warnings;
    const auto constraint =
        constrain_reply(*format, tokenizer, chat, format->stop_tokens(tokenizer), {}, warnings);
    for (const TokenId id : script(tokenizer, output)) {
      if (!constraint->allows(id)) return false;
      constraint->accept(id);
    }
    return constraint->allows(kByteTokenizerEndOfTurn);
  };
  const std::string call = "R</think><tool_call>f\n<arg_key>word</arg_key>\n<arg_value>";
  EXPECT_TRUE(allows(call + "2</arg_value>\n</tool_call>"));
  EXPECT_FALSE(allows(call + "3</arg_value>\n</tool_call>"));
  EXPECT_FALSE(allows("R</think>A"));
}

TEST(OutputParser, FindsSmolLm2sListOfCallsInOrdinaryText) {
  const std::string calls =
      "<tool_call>[\n{\"name\": \"f\", \"arguments\": {\"n\":1}},\n{\"name\": "
      "\"g\"}\n]</tool_call>";
  EXPECT_EQ(parse("llama", "a <tool " + calls), (Reply{"", "a <tool ", {R"(f {"n": 1})", "g {}"}}));
  EXPECT_EQ(parse("llama", "<tool_call>[]</tool_call>"), Reply{});
  EXPECT_EQ(parse("llama", "a </tool_call> <tool_"), (Reply{"", "a </tool_call> <tool_"}));
  EXPECT_THAT(parse("llama", "<tool_call>{}</tool_call>").fault, HasSubstr("not a JSON list"));
  EXPECT_THAT(parse("llama", "<tool_call>[1]</tool_call>").fault, HasSubstr("not a JSON object"));
  EXPECT_THAT(parse("llama", "<tool_call>[{").fault, HasSubstr("cut off"));

  Chat forbidden = read_chat(kRequest);
  forbidden.tool_choice = ToolChoice::kNone;
  EXPECT_EQ(parse("llama", calls, forbidden), (Reply{"", calls}));
}

TEST(OutputParser, KeepsHalfACharacterInItsOwnChannel) {
  EXPECT_EQ(parse("qwen3", "<think>\xC3</think>\xA9"), (Reply{"\uFFFD", "\uFFFD"}));
  EXPECT_EQ(parse("llama", "\né\xC3"), (Reply{"", "\né\uFFFD"}));
}

TEST(OutputParser, SuppliesMissingEnds) {
  EXPECT_EQ(
      parse("kimi_k3", R"(R<|open|>tools<|sep|><|open|>call tool="f" index="1"<|sep|>)"
                       R"(<|open|>argument key="n" type="number"<|sep|>1<|close|>message<|sep|>)"),
      (Reply{"R", "", {R"(f {"n": 1})"}}));
  EXPECT_EQ(parse("kimi_k3", "R<|open|>response<|sep|>A<|close|>message<|sep|>"),
            (Reply{"R", "A"}));
  EXPECT_EQ(parse("glm_moe_dsa", "R<tool_call>f</tool_call></think>A"),
            (Reply{"R", "A", {"f {}"}}));
}

TEST(OutputParser, RecoversACallWithoutItsWrapper) {
  EXPECT_EQ(parse("deepseek_v4",
                  "R</think>A\n\n<｜DSML｜invoke name=\"f\">\n"
                  "<｜DSML｜parameter name=\"n\" string=\"false\">one</｜DSML｜parameter>\n"
                  "<｜DSML｜parameter name=\"text\">2</｜DSML｜invoke>\n"),
            (Reply{"R", "A", {R"(f {"n": "one", "text": "2"})"}}));
}

TEST(OutputParser, NeverTakesBrokenMarkupForAnEmptySuccess) {
  for (const char* output : {"<｜DSML｜tool_calls>\n</｜DSML｜tool_calls>", "<｜DSML｜invoke>",
                             "<｜DSML｜parameter name=\"n\">", "<｜DSML｜call name=\"f\">"}) {
    EXPECT_THAT(parse("deepseek_v4", output).fault, HasSubstr("the model wrote")) << output;
  }
  EXPECT_THAT(parse("qwen3", "<tool_call>f()</tool_call>").fault, HasSubstr("not a JSON object"));
  EXPECT_EQ(parse("kimi_k3", "<|open|>" + std::string(2000, 'a')).reasoning.size(), 2000);
}

TEST(OutputParser, TypesGlmsValuesByTheSchema) {
  const auto value = [](std::string_view key, std::string_view text) {
    const std::string output = fmt::format(
        "</think><tool_call>f<arg_key>{}</arg_key><arg_value>{}</arg_value></tool_call>", key,
        text);
    return JsonValue::parse(parse("glm_moe_dsa", output).calls.at(0).substr(2), "").items[0].dump();
  };
  EXPECT_EQ(value("text", "1"), R"("1")");
  EXPECT_EQ(value("word", "1"), R"("1")");
  EXPECT_EQ(value("maybe", "1"), R"("1")");
  EXPECT_EQ(value("maybe", "null"), "null");
  EXPECT_EQ(value("unlisted", "1"), "1");
  EXPECT_EQ(value("unlisted", "one"), R"("one")");
}

TEST(OutputParser, GivesEachPartAsSoonAsItIsKnown) {
  const ChatModel model("kimi_k25");
  const Tokenizer tokenizer = model.tokenizer();
  const auto parser = model.format()->parser(read_chat(kRequest), tokenizer);
  const auto last_delta = [&](std::string_view output) {
    ReplyDelta delta;
    for (const TokenId id : script(tokenizer, output)) delta = parser->push(id);
    return delta;
  };
  EXPECT_EQ(last_delta("a").reasoning, "a");
  EXPECT_EQ(parser->push(tokenizer.size()).reasoning, "");
  EXPECT_EQ(last_delta("</think>b").content, "b");
  EXPECT_THAT(
      last_delta("<|tool_call_begin|>functions.files::read:7<|tool_call_argument_begin|>").calls,
      ElementsAre(FieldsAre(0, "read", "files", "functions.files::read:7", "")));
  EXPECT_THAT(last_delta("{").calls, ElementsAre(FieldsAre(0, "", "", "", "{")));
}

}  // namespace
}  // namespace longskim
