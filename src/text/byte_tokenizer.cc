#include "text/byte_tokenizer.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "text/byte_spelling.h"
#include "text/chat/formats/smollm2.h"

namespace longskim {
namespace {

struct Family {
  std::vector<std::string_view> model_types;
  std::vector<std::string_view> control_tokens;  // the vendor's spellings, end of turn first
  std::string chat_template;                     // only where the model type leaves doubt
};

std::vector<Family> families() {
  return {
      {{"llama"}, {"<|im_end|>", "<|im_start|>", "<|endoftext|>"}, smollm2_chat_template()},
      {{"qwen3"},
       {"<|im_end|>", "<|im_start|>", "<|endoftext|>", "<think>", "</think>", "<tool_call>",
        "</tool_call>", "<tool_response>", "</tool_response>"}},
      {{"deepseek_v32", "deepseek_v4", "deepseek_v41"},
       {"<｜end▁of▁sentence｜>", "<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>",
        "<think>", "</think>", "｜DSML｜", "<｜System｜>"}},
      {{"glm_moe_dsa"},
       {"<|user|>", "<|endoftext|>", "<|assistant|>", "<think>", "</think>", "<|observation|>",
        "[gMASK]", "<sop>", "<|system|>", "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>",
        "<arg_value>", "</arg_value>", "<tool_response>", "</tool_response>"}},
      {{"kimi_linear", "kimi_k25"},
       {"<|im_end|>", "[BOS]", "[EOS]", "[EOT]", "[UNK]", "[PAD]", "<|im_user|>",
        "<|im_assistant|>", "<|im_system|>", "<|im_middle|>", "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>", "<|tool_call_begin|>", "<|tool_call_argument_begin|>",
        "<|tool_call_end|>", "<think>", "</think>"}},
      {{"kimi_k3", "kimi_k31"},
       {"<|end_of_msg|>", "[BOS]", "[EOS]", "[EOT]", "[UNK]", "[PAD]", "<|open|>", "<|close|>",
        "<|sep|>"}},
      {{"bailing_hybrid"},
       {"<|role_end|>", "<|endoftext|>", "<role>", "</role>", "<think>", "</think>", "<tool_call>",
        "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "<tool_response>",
        "</tool_response>"}},
  };
}

Family family_of(std::string_view model_type) {
  std::vector<std::string_view> known;
  for (Family& family : families()) {
    for (const std::string_view candidate : family.model_types) {
      if (candidate == model_type) return std::move(family);
      known.push_back(candidate);
    }
  }
  throw BadInput("found the model type '{}', expected one with a byte tokenizer: {}", model_type,
                 fmt::join(known, ", "));
}

// Has every key that the `tokenizers` library insists on, so that other engines load it too.
Json tokenizer_file(const Family& family) {
  Json file = Json::parse(R"({
    "version": "1.0",
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false},
    "model": {"type": "BPE", "merges": []}
  })");
  file["decoder"] = file["pre_tokenizer"];
  for (int byte = 0; byte < 256; ++byte) file["model"]["vocab"][spell_byte(byte)] = byte;

  const Json flags = Json::parse(R"({
    "special": true, "normalized": false, "lstrip": false, "rstrip": false, "single_word": false
  })");
  TokenId id = kByteTokenizerEndOfTurn;
  for (const std::string_view spelling : family.control_tokens) {
    Json& token = file["added_tokens"].emplace_back(flags);
    token["id"] = id++;
    token["content"] = spelling;
  }
  LONGSKIM_CHECK(id <= kByteTokenizerMaxSize);
  return file;
}

Json config_file(const Family& family) {
  Json file;
  file["tokenizer_class"] = "PreTrainedTokenizerFast";
  file["eos_token"] = family.control_tokens.front();
  if (!family.chat_template.empty()) file["chat_template"] = family.chat_template;
  return file;
}

}  // namespace

void write_byte_tokenizer(const std::filesystem::path& folder, std::string_view model_type) {
  const Family family = family_of(model_type);
  write_file(folder / "tokenizer.json", tokenizer_file(family).dump(2) + "\n");
  write_file(folder / "tokenizer_config.json", config_file(family).dump(2) + "\n");
}

}  // namespace longskim
