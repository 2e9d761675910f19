// Hugging Face's SmolLM2: ChatML with a default system prompt, and no thinking.
#pragma once

#include <string>

namespace longskim {

// The format in Jinja. Its model type is only "llama", so a checkpoint is recognised by this.
std::string smollm2_chat_template();

}  // namespace longskim
