// What each chat format's file offers to the list in format.cc.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/config.h"
#include "text/chat/format.h"

namespace longskim {

// What a model's folder tells of its chat format.
struct ChatClues {
  std::filesystem::path folder;
  Config config;
  std::string model_type;
  std::string chat_template;  // Jinja, which is searched and never run; empty if there is none

  bool template_has(std::string_view text) const {
    return chat_template.find(text) != std::string::npos;
  }

  // The text of a small file in the folder, if it is there.
  std::optional<std::string> file(std::string_view path) const;
};

struct ChatFamily {
  std::string_view name;
  bool (*fits)(const ChatClues& clues);
  std::unique_ptr<ChatFormat> (*make)();
};

template <class Format, auto... Arguments>
std::unique_ptr<ChatFormat> make_format() {
  return std::make_unique<Format>(Arguments...);
}

extern const ChatFamily kDeepSeekV32Chat;
extern const ChatFamily kDeepSeekV4PreviewChat;
extern const ChatFamily kDeepSeekV4Chat;
extern const ChatFamily kDeepSeekV41Chat;
extern const ChatFamily kGlm52Chat;
extern const ChatFamily kKimiK26Chat;
extern const ChatFamily kKimiK27CodeChat;
extern const ChatFamily kKimiK3Chat;
extern const ChatFamily kKimiLinearChat;
extern const ChatFamily kLing3Chat;
extern const ChatFamily kQwen3Chat;
extern const ChatFamily kRawChat;
extern const ChatFamily kSmolLm2Chat;

}  // namespace longskim
