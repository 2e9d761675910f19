// A conversation with a model in a terminal: each turn is rendered, run and shown as it streams.
#pragma once

#include <set>

#include "cli/sampling_flags.h"
#include "engine/generation_defaults.h"
#include "engine/scheduler.h"
#include "text/chat/format.h"

namespace longskim {

struct ConversationOptions {
  std::optional<std::string> chat_format;

  std::optional<int64_t> max_tokens;
  SamplingFlags sampling;
};

class Conversation {
 public:
  Conversation(const std::filesystem::path& folder, const EngineOptions& engine_options,
               const DiskOptions& disk, ConversationOptions options, Chat opening);
  ~Conversation();

  // Ctrl-C ends the reply early, and leaves the interrupt set. A message that cannot be taken
  // throws BadInput, calling it `name`, and is forgotten.
  void say(const std::string& text, std::string_view name);

  // All but the system message.
  void forget_turns() {
    std::erase_if(chat_.messages, [](const Message& each) { return each.role != Role::kSystem; });
  }

  // Throws as say() would, but runs nothing.
  void check_fits(const std::string& text, std::string_view name) {
    make_request(with(text), name);
  }

 private:
  Chat with(const std::string& user_text) const;
  Request make_request(const Chat& chat, std::string_view name);
  void prefill(const Reply& reply, int64_t prompt_tokens);
  Message decode(const Reply& reply, OutputParser& parser);
  void warn_once(const std::vector<std::string>& warnings);

  const ConversationOptions options_;
  Engine engine_;
  const std::unique_ptr<ChatFormat> format_;
  const Tokenizer tokenizer_;
  const GenerationDefaults defaults_;
  Scheduler scheduler_;
  Chat chat_;
  std::set<std::string> warned_;
};

}  // namespace longskim
