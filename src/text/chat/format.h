// How a family of models expects a conversation to be written, and how it writes its reply.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/chat.h"
#include "text/chat/output_parser.h"
#include "text/chat/prompt.h"
#include "text/tokenizer.h"

namespace longskim {

// Immutable, so threads may share one.
class ChatFormat {
 public:
  virtual ~ChatFormat() = default;

  // The prompt that ends where the assistant's next reply begins. Throws BadInput for a
  // conversation that the format cannot write.
  virtual Prompt render(const Chat& chat) const = 0;

  // The format's own. Generation also stops on the ids that the model's configs name.
  virtual std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const = 0;

  // For the reply to `render(chat)`, since the prompt decides whether that starts in reasoning.
  virtual std::unique_ptr<OutputParser> parser(const Chat& chat,
                                               const Tokenizer& tokenizer) const = 0;
};

// The format called `name`, or with no name the one that the model in `folder` was trained on.
// Needs only config.json there. Throws BadInput where none fits.
std::unique_ptr<ChatFormat> load_chat_format(const std::filesystem::path& folder,
                                             const std::optional<std::string>& name = {});

std::optional<std::string> recognize_chat_format(const std::filesystem::path& folder);

std::vector<std::string> chat_format_names();

}  // namespace longskim
