// The turn markers of OpenAI's ChatML, which several families build on.
#pragma once

#include <string_view>

#include "text/chat/chat.h"
#include "text/chat/prompt.h"

namespace longskim::chatml {

inline constexpr std::string_view kTurnStart = "<|im_start|>";
inline constexpr std::string_view kTurnEnd = "<|im_end|>";

inline void open_turn(Prompt& prompt, Role role) {
  prompt.control(kTurnStart).text(role_name(role)).text("\n");
}

inline void close_turn(Prompt& prompt) { prompt.control(kTurnEnd).text("\n"); }

inline void write_turn(Prompt& prompt, Role role, std::string_view content) {
  open_turn(prompt, role);
  prompt.text(content);
  close_turn(prompt);
}

}  // namespace longskim::chatml
