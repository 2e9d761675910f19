// DeepSeek V4.1 Flash, as its October encoder has it: V4 with other tags, a marker for system
// messages, and effort as a number.
#include <fmt/core.h>

#include "text/chat/formats/common.h"
#include "text/chat/formats/deepseek_v4.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {
namespace deepseek_v41 {

constexpr std::string_view kSystem = "<｜System｜>";

// DeepSeek's words, which the model was trained to see.
constexpr std::string_view kEffort =
    "Reasoning Effort: {} (range 1-100, the higher the value, the more thorough the reasoning)\n\n";

int effort_percent(const Chat& chat) {
  const Effort effort = chat.effort.value_or(Effort::kHigh);
  return chat.effort_percent.value_or(effort <= Effort::kLow  ? 50
                                      : effort < Effort::kMax ? 75
                                                              : 100);
}

// Some clients encode the arguments twice.
JsonValue read_arguments(std::string_view arguments, Prompt&) {
  const std::optional<JsonValue> outer = JsonValue::try_parse(arguments);
  if (outer && outer->is_string()) {
    std::optional<JsonValue> inner = JsonValue::try_parse(outer->text);
    if (inner && inner->is_object()) return std::move(*inner);
  }
  return argument_object(arguments);
}

class DeepSeekV41Format : public DeepSeekV4Turns {
 public:
  DeepSeekV41Format()
      : DeepSeekV4Turns({.calls = " calls",
                         .invoke = " invoke",
                         .parameter = " parameter",
                         .read_arguments = read_arguments}) {}

 private:
  void write_preamble(const Chat& chat, bool starts_with_system, Prompt& prompt) const override {
    if (chat.wants_thinking() || starts_with_system) prompt.control(kSystem);
    if (chat.wants_thinking()) prompt.text(fmt::format(kEffort, effort_percent(chat)));
  }

  std::optional<std::string_view> later_system_marker() const override { return kSystem; }
  bool results_are_a_request() const override { return false; }
};

bool fits(const ChatClues& clues) { return clues.model_type == "deepseek_v41"; }

}  // namespace deepseek_v41
}  // namespace

const ChatFamily kDeepSeekV41Chat = {"deepseek-v4.1", deepseek_v41::fits,
                                     make_format<deepseek_v41::DeepSeekV41Format>};

}  // namespace longskim
