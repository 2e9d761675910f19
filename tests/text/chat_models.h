// What the tests of chat formats and of the output parser share.
#pragma once

#include "base/file.h"
#include "support/files.h"
#include "text/byte_tokenizer.h"
#include "text/chat/format.h"
#include "text/chat/request.h"

namespace longskim {

// Each format that can write tools, with a model type whose byte tokenizer has its markers.
inline constexpr std::pair<const char*, const char*> kToolFormats[] = {
    {"deepseek-v3.2", "deepseek_v32"},
    {"deepseek-v4-preview", "deepseek_v4"},
    {"deepseek-v4", "deepseek_v4"},
    {"deepseek-v4.1", "deepseek_v41"},
    {"glm-5.2", "glm_moe_dsa"},
    {"kimi-k2.6", "kimi_k25"},
    {"kimi-k2.7-code", "kimi_k25"},
    {"kimi-k3", "kimi_k3"},
    {"kimi-linear", "kimi_linear"},
    {"ling-3.0", "bailing_hybrid"},
    {"qwen3", "qwen3"}};

// A checkpoint's folder, without the weights.
struct ChatModel {
  explicit ChatModel(const std::string& model_type) {
    write_file(folder / "config.json", R"({"model_type": ")" + model_type + "\"}");
    write_byte_tokenizer(folder.path(), model_type);
  }

  auto format() const { return load_chat_format(folder.path()); }
  Tokenizer tokenizer() const { return Tokenizer::load(folder.path()); }

  TempFolder folder;
};

// The control tokens that `output` spells become ids, unless a backslash comes first.
inline std::vector<TokenId> script(const Tokenizer& tokenizer, std::string_view output) {
  std::vector<TokenId> ids;
  while (!output.empty()) {
    const bool is_spelled = output.front() == '\\' && output.size() > 1;
    output.remove_prefix(is_spelled);
    TokenId next = static_cast<uint8_t>(output.front());
    for (TokenId id = kByteTokenizerEndOfTurn; id < tokenizer.size() && !is_spelled; ++id) {
      if (output.starts_with(tokenizer.bytes(id))) next = id;
    }
    ids.push_back(next);
    output.remove_prefix(tokenizer.bytes(next).size());
  }
  return ids;
}

inline Chat read_chat(std::string_view request) {
  return read_chat_request(JsonValue::parse(request, "request")).chat;
}

}  // namespace longskim
