// Steps that the formats of several vendors share.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/chat/format.h"

namespace longskim {

// The position after the last user message, or 0 if there is none.
size_t after_last_question(const std::vector<Message>& messages);

// Whether the messages on either side of `index` are tool results too.
bool follows_result(const std::vector<Message>& messages, size_t index);
bool precedes_result(const std::vector<Message>& messages, size_t index);

// A call's arguments, for formats that write them one by one. Text that is not a JSON object
// becomes one string named "arguments", as DeepSeek V4's encoder has it.
JsonValue argument_object(std::string_view arguments);

// The same where the vendor's encoder would fail: blank text is no arguments, and other text warns.
JsonValue mended_argument_object(std::string_view arguments, Prompt& prompt);

// All declarations as one JSON list without spaces, with sorted keys.
std::string compact_declarations(const std::vector<const Tool*>& tools);

// A client that has no field for reasoning sends it back inside the content, up to a </think>.
// Moves it out of there, and returns whether there was any such marker.
bool extract_inline_reasoning(std::string& content, std::string& reasoning);

// GLM's markers for a call, which Ling took over: a name, and then keys with untyped values.
inline constexpr std::string_view kKeyedCallControls[] = {
    "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"};

// Of a reply with such calls, whose reasoning ends with </think>.
ReplySyntax keyed_call_syntax(const Chat& chat);

// A parser for a format whose prompt opens the reasoning if the model `thinks`.
std::unique_ptr<OutputParser> make_parser(const ReplySyntax& syntax, const Chat& chat,
                                          const Tokenizer& tokenizer, bool thinks);

// Each of these reports what `model` cannot honour, if the chat asks for it.
void warn_of_one_effort(const Chat& chat, std::string_view model, Prompt& prompt);
void warn_of_no_thinking(const Chat& chat, std::string_view model, Prompt& prompt);
void warn_of_dropped_reasoning(const Chat& chat, std::string_view model, Prompt& prompt);
void warn_of_constant_thinking(const Chat& chat, std::string_view model, Prompt& prompt);
void warn_of_results_out_of_order(const Chat& chat, std::string_view model, Prompt& prompt);

}  // namespace longskim
