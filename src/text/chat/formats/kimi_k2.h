// The turns of Moonshot's Kimi K2, which Kimi Linear shares.
#pragma once

#include <string_view>

#include "text/chat/format.h"

namespace longskim::kimi_k2 {

struct Thinking {
  bool is_on;
  size_t first_shown;  // the replies before this message get an empty block
};

// With no `thinking`, the model has no <think> tokens at all.
void write_chat(const Chat& chat, std::string_view declaration, std::optional<Thinking> thinking,
                Prompt& prompt);

std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer);

// The markers of tool calls.
ReplySyntax reply_syntax();

}  // namespace longskim::kimi_k2
