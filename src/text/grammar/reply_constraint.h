// Holds a reply to its request's tool_choice, response_format and thinking budget.
#pragma once

#include "base/token_constraint.h"
#include "text/chat/format.h"

namespace longskim {

// Null if there is nothing to enforce. The budget is in tokens. Throws BadInput for a schema that
// is malformed, or is strict and has a keyword that cannot be enforced; otherwise that is a
// warning.
std::unique_ptr<TokenConstraint> constrain_reply(const ChatFormat& format,
                                                 const Tokenizer& tokenizer, const Chat& chat,
                                                 std::vector<TokenId> stop_tokens,
                                                 std::optional<int64_t> thinking_budget,
                                                 std::vector<std::string>& warnings);

}  // namespace longskim
