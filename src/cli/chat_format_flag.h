#pragma once

#include <fmt/format.h>

#include "cli/flags.h"
#include "text/chat/format.h"

namespace longskim {

inline void declare_chat_format(Flags& flags, std::optional<std::string>& name) {
  flags.text("--chat-format", name,
             fmt::format("Override the model's format: {}", fmt::join(chat_format_names(), ", ")));
}

}  // namespace longskim
