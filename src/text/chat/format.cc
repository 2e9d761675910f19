#include "text/chat/format.h"

#include <fmt/format.h>

#include <array>

#include "base/config.h"
#include "base/error.h"
#include "base/file.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {

constexpr std::array kFamilies = {
    &kDeepSeekV32Chat, &kDeepSeekV4PreviewChat, &kDeepSeekV4Chat, &kDeepSeekV41Chat, &kGlm52Chat,
    &kKimiK26Chat,     &kKimiK27CodeChat,       &kKimiK3Chat,     &kKimiLinearChat,  &kLing3Chat,
    &kQwen3Chat,       &kSmolLm2Chat,           &kRawChat};
constexpr int64_t kMaxTemplateBytes = 1 << 20;

std::string read_chat_template(const std::filesystem::path& folder) {
  if (exists(folder / "chat_template.jinja")) {
    return read_file(folder / "chat_template.jinja", kMaxTemplateBytes);
  }
  if (!exists(folder / "tokenizer_config.json")) return "";
  const Config config = Config::read(folder / "tokenizer_config.json");
  // The value is a template or a list of named ones. Searching the file's text serves both.
  return config.has("chat_template") ? config.dump() : "";
}

}  // namespace

std::optional<std::string> ChatClues::file(std::string_view path) const {
  if (!exists(folder / path)) return std::nullopt;
  return read_file(folder / path, kMaxTemplateBytes);
}

std::vector<std::string> chat_format_names() {
  std::vector<std::string> names;
  names.reserve(kFamilies.size());
  for (const ChatFamily* family : kFamilies) names.emplace_back(family->name);
  return names;
}

std::optional<std::string> recognize_chat_format(const std::filesystem::path& folder) {
  const Config config = Config::read(folder / "config.json");
  const ChatClues clues{.folder = folder,
                        .config = config,
                        .model_type = config.text("model_type"),
                        .chat_template = read_chat_template(folder)};
  for (const ChatFamily* family : kFamilies) {
    if (family->fits(clues)) return std::string(family->name);
  }
  return std::nullopt;
}

std::unique_ptr<ChatFormat> load_chat_format(const std::filesystem::path& folder,
                                             const std::optional<std::string>& name) {
  const std::optional<std::string> wanted = name ? name : recognize_chat_format(folder);
  for (const ChatFamily* family : kFamilies) {
    if (family->name == wanted) return family->make();
  }
  const std::string names = fmt::format("{}", fmt::join(chat_format_names(), ", "));
  if (name) throw BadInput("--chat-format: found '{}', expected one of {}", *name, names);
  throw BadInput(
      "{}: found model_type '{}' with {} chat template, which fits no supported chat format. Name "
      "one with --chat-format ({}); raw has the model continue your text as it is.",
      folder.string(), Config::read(folder / "config.json").text("model_type"),
      read_chat_template(folder).empty() ? "no" : "an unknown", names);
}

}  // namespace longskim
