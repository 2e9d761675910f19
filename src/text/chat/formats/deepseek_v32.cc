// DeepSeek V3.2: every user message opens a reply, and tool results have a block of their own.
#include "base/error.h"
#include "text/chat/formats/common.h"
#include "text/chat/formats/dsml.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {
namespace deepseek_v32 {

constexpr std::string_view kModel = "DeepSeek V3.2";

// DeepSeek's words, which the model was trained to see.
constexpr const char* kToolsHead = R"(## Tools

You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your reply to the user:
<｜DSML｜function_calls>
<｜DSML｜invoke name="$FUNCTION_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$FUNCTION_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜function_calls>

String and scalar parameters should be specified as is without any escaping or quotes, while lists and objects should use JSON format. The "string" attribute should be set to "true" for string type parameters and "false" for other types (numbers, booleans, arrays, objects).

If the thinking_mode is enabled, then after function results you should strongly consider outputting a thinking block. Here is an example:

<｜DSML｜function_calls>
...
</｜DSML｜function_calls>

<function_results>
...
</function_results>

<think>...thinking about results</think>

Here are the functions available in JSONSchema format:
<functions>
)";

class DeepSeekV32Format : public dsml::Format {
 public:
  DeepSeekV32Format()
      : Format({.calls = "function_calls",
                .invoke = "invoke",
                .parameter = "parameter",
                .tools_head = kToolsHead,
                .tools_tail = "\n</functions>\n",
                .read_arguments = mended_argument_object}) {}

  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    warn_of_one_effort(chat, kModel, prompt);
    warn_of_dropped_reasoning(chat, kModel, prompt);
    warn_of_results_out_of_order(chat, kModel, prompt);

    const dsml::Transcript transcript(chat, dialect_);
    const size_t added = transcript.messages().size() - chat.messages.size();
    const size_t current = after_last_question(chat.messages);
    prompt.control(dsml::kStart);
    if (added > 0) transcript.write_system(0, prompt);
    size_t unanswered = 0;
    bool opened = false;
    for (size_t i = 0; i < chat.messages.size(); ++i) {
      const Message& message = chat.messages[i];
      const bool reasons = chat.wants_thinking() && i + 1 >= current;
      if (message.role == Role::kSystem) {
        transcript.write_system(i + added, prompt);
      } else if (message.role == Role::kUser) {
        prompt.control(dsml::kUser).text(message.content.joined(dsml::kGap));
        prompt.control(dsml::kAssistant);
      } else if (message.role == Role::kAssistant) {
        transcript.write_reply(message, reasons, prompt);
      } else {
        write_result(chat.messages, i, unanswered, prompt);
      }
      unanswered = message.role == Role::kTool ? unanswered - 1 : message.calls.size();
      opened = message.role == Role::kUser || (message.role == Role::kTool && unanswered == 0);
      if (opened) dsml::open_reply(reasons, prompt);
    }
    transcript.finish(opened, prompt);
    return prompt;
  }

 private:
  static void write_result(const std::vector<Message>& messages, size_t index, size_t unanswered,
                           Prompt& prompt) {
    if (unanswered == 0) {
      throw BadInput(
          "messages[{}]: found a tool result with no call left to answer. Put one result for each "
          "call straight after the assistant message that has the tool_calls.",
          index);
    }
    if (!follows_result(messages, index)) prompt.text("\n\n<function_results>");
    prompt.text("\n<result>").text(messages[index].content.joined(dsml::kGap)).text("</result>");
    if (unanswered == 1) prompt.text("\n</function_results>\n\n");
  }
};

// V3.2-Exp shares the model type, and has a template for the format before DSML.
bool fits(const ChatClues& clues) {
  return clues.model_type == "deepseek_v32" &&
         (clues.chat_template.empty() || clues.template_has("DSML"));
}

}  // namespace deepseek_v32
}  // namespace

const ChatFamily kDeepSeekV32Chat = {"deepseek-v3.2", deepseek_v32::fits,
                                     make_format<deepseek_v32::DeepSeekV32Format>};

}  // namespace longskim
