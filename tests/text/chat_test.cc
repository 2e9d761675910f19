#include <fstream>

#include "text/chat_models.h"

namespace longskim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::vector<Message> kQuestion = {{Role::kUser, "Q"}};

TEST(Effort, KnowsEveryNameThatClientsSend) {
  for (const char* name : {"none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"}) {
    EXPECT_EQ(effort_name(parse_effort(name)), name);
  }
  EXPECT_THAT([] { parse_effort("huge"); }, is_refused_with("huge", "minimal"));
}

TEST(ChatFormat, IsRefusedWithTheRemedyWhereNoneFits) {
  const ChatModel model("llama");
  std::filesystem::remove(model.folder / "tokenizer_config.json");
  EXPECT_THAT([&] { model.format(); }, is_refused_with("'llama'", "--chat-format", "raw"));
  EXPECT_THAT([&] { load_chat_format(model.folder.path(), "x"); }, is_refused_with("'x'", "qwen3"));
  EXPECT_THAT(load_chat_format(model.folder.path(), "smollm2")->render({kQuestion}).spelled(),
              HasSubstr("SmolLM"));
}

TEST(ChatFormat, TellsQwen3FromItsLaterReleasesByTheTemplate) {
  const ChatModel model("qwen3");
  write_file(model.folder / "tokenizer_config.json",
             R"({"chat_template": [{"name": "default", "template": "{{ enable_thinking }}"}]})");
  EXPECT_NE(model.format(), nullptr);
  write_file(model.folder / "chat_template.jinja", "{{ messages }}");
  EXPECT_THAT([&] { model.format(); }, is_refused_with("'qwen3'", "unknown chat template"));
}

TEST(ChatFormat, WarnsOfAnEffortThatItCannotHonour) {
  const auto warnings = [](const char* name, std::optional<Effort> effort) {
    return load_chat_format("", name)->render({kQuestion, effort}).warnings();
  };
  for (const char* name : {"smollm2", "qwen3", "raw"}) {
    EXPECT_THAT(warnings(name, std::nullopt), IsEmpty());
    EXPECT_THAT(warnings(name, Effort::kMedium), ElementsAre(HasSubstr("'medium'")));
  }
  EXPECT_THAT(warnings("smollm2", Effort::kNone), IsEmpty());
  EXPECT_THAT(warnings("qwen3", Effort::kNone), IsEmpty());
  EXPECT_THAT(warnings("raw", Effort::kNone), ElementsAre(HasSubstr("'none'")));
}

TEST(ChatFormat, KeepsMarkersInMessagesAsText) {
  for (const auto& [name, model_type] : kToolFormats) {
    const Tokenizer tokenizer = ChatModel(model_type).tokenizer();
    const auto format = load_chat_format("", name);
    const auto controls = [&](const std::string& text) {
      const std::string json =
          fmt::format(R"({{"name": {0}, "description": {0}}})", json_quoted(text));
      Chat chat{{{Role::kSystem, text},
                 {.role = Role::kUser, .content = text, .name = text},
                 {Role::kAssistant, text, text, {{text, text, json}}},
                 {.role = Role::kTool, .content = text, .call_id = text}}};
      chat.tools.push_back({text, JsonValue::parse(R"({"function": )" + json + "}", "")});
      std::vector<TokenId> ids = format->render(chat).encode(tokenizer).ids;
      std::erase_if(ids, [](TokenId id) { return id < kByteTokenizerEndOfTurn; });
      return ids;
    };
    std::string markers;
    for (TokenId id = kByteTokenizerEndOfTurn; id < tokenizer.size(); ++id) {
      markers += tokenizer.bytes(id);
    }
    EXPECT_EQ(controls(markers), controls("plain")) << name;
  }
}

TEST(SmolLm2, AddsItsSystemPromptOnlyWhenThereIsNone) {
  const ChatModel model("llama");
  EXPECT_EQ(model.format()->render({kQuestion}).spelled(),
            "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging "
            "Face<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(model.format()->render({{{Role::kSystem, "S"}}}).spelled(),
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_THAT(model.format()->stop_tokens(model.tokenizer()), ElementsAre(kByteTokenizerEndOfTurn));
}

TEST(Qwen3, KeepsOnlyTheReasoningAfterTheLastQuestion) {
  const Chat chat{{{Role::kUser, "Q1"},
                   {Role::kAssistant, "A1", "R1"},
                   {Role::kUser, "Q2"},
                   {Role::kAssistant, "\nA2", "\nR2\n\n"}}};
  EXPECT_EQ(ChatModel("qwen3").format()->render(chat).spelled(),
            "<|im_start|>user\nQ1<|im_end|>\n<|im_start|>assistant\nA1<|im_end|>\n"
            "<|im_start|>user\nQ2<|im_end|>\n"
            "<|im_start|>assistant\n<think>\nR2\n</think>\n\nA2<|im_end|>\n"
            "<|im_start|>assistant\n");
}

TEST(Qwen3, SwitchesThinkingOffWithAnEmptyBlock) {
  EXPECT_EQ(ChatModel("qwen3").format()->render({kQuestion, Effort::kNone}).spelled(),
            "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n");
}

TEST(Raw, JoinsTheTextsAndAddsNothing) {
  const Chat chat{{{Role::kSystem, "a\n"}, {Role::kUser, "b"}}};
  EXPECT_THAT(load_chat_format("", "raw")->render(chat).encode(ChatModel("llama").tokenizer()).ids,
              ElementsAre('a', '\n', 'b'));
}

TEST(ChatFormat, RefusesToolsWhereItHasNoWayToWriteThem) {
  const Chat chat =
      read_chat(R"({"messages": [{"role": "user"}], "tools": [{"function": {"name": "f"}}]})");
  EXPECT_THAT([&] { load_chat_format("", "raw")->render(chat); }, is_refused_with("tools: "));
}

TEST(ChatFormat, WritesMarkersInItsOwnFixedTextAsControlTokens) {
  const Chat chat =
      read_chat(R"({"messages": [{"role": "user"}], "tools": [{"function": {"name": "f"}}]})");
  for (const auto& [name, model_type] : kToolFormats) {
    const Tokenizer tokenizer = ChatModel(model_type).tokenizer();
    std::string text;
    for (const TokenId id : load_chat_format("", name)->render(chat).encode(tokenizer).ids) {
      if (id < kByteTokenizerEndOfTurn) text += tokenizer.bytes(id);
    }
    for (TokenId id = kByteTokenizerEndOfTurn; id < tokenizer.size(); ++id) {
      EXPECT_THAT(text, testing::Not(HasSubstr(tokenizer.bytes(id)))) << name;
    }
  }
}

TEST(KimiK3, GivesTheVendorsIds) {
  const std::filesystem::path folder = outside_data() / "models/kimi-k3";
  if (!exists(folder)) GTEST_SKIP() << "no " << folder;
  const Tokenizer tokenizer = Tokenizer::load(folder);
  std::ifstream cases(folder / "encoding.jsonl");
  std::ifstream answers(folder / "encoding-ids.jsonl");
  int count = 0;
  for (std::string line, answer; getline(cases, line) && getline(answers, answer); ++count) {
    const Chat chat = read_chat_request(*JsonValue::parse(line, "").find("request")).chat;
    const JsonValue listed = JsonValue::parse(answer, "");
    std::vector<TokenId> expected;
    for (const JsonValue& id : listed.find("ids")->items) expected.push_back(std::stoi(id.text));
    EXPECT_EQ(load_chat_format(folder)->render(chat).encode(tokenizer).ids, expected) << line;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace longskim
