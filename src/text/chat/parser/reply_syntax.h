// How a format marks up a reply. One parser reads every format from such a table.
#pragma once

#include <string_view>
#include <vector>

namespace longskim {

// What a marker means.
enum class Cue {
  kOpenReasoning,
  kCloseReasoning,
  kOpenAnswer,
  kCloseAnswer,
  kOpenCalls,  // around all of a reply's calls
  kCloseCalls,
  kOpenCall,
  kCloseCall,
  kOpenKey,  // of one argument
  kCloseKey,
  kOpenValue,
  kCloseValue,
  kOpenJson,  // all of a call's arguments as one text
  kUnknown,   // a tag that the format lacks, or one that was never finished
};

// Markers such as <|open|>call tool="grep"<|sep|>: a control token makes it a tag, and ordinary
// text gives its name and attributes.
struct TagSyntax {
  struct Start {
    std::string_view lead;  // ordinary text before the control token
    std::string_view control;
  };
  struct Element {
    std::string_view name;
    Cue open;
    Cue close;
  };

  Start open;
  Start close;
  std::string_view end;  // a control token; if empty, a tag ends at an ordinary '>'
  std::vector<Element> elements;

  std::string_view tool_attribute;  // of a call
  std::string_view key_attribute;   // of a value
  std::string_view type_attribute;  // of a value
  std::string_view string_type;     // what that is for a string, which is written without quotes
  bool escapes_attributes = false;  // with &amp; and &quot;
};

enum class CallStyle {
  kTagged,        // the tool is an attribute of the call's tag
  kNameFirst,     // the call's text starts with the tool's name
  kIdFirst,       // or with an id, "functions.NAME:N"
  kEnvelope,      // the call's text is JSON: {"name", "arguments"}
  kEnvelopeList,  // or a list of those
};

struct ReplySyntax {
  struct Token {
    std::string_view spelling;
    Cue cue;
  };

  std::vector<Token> tokens;  // markers that are one control token
  std::vector<Token> words;   // markers in ordinary text, where a vocabulary has no others
  TagSyntax tags;             // unused if it has no elements
  CallStyle call_style = CallStyle::kTagged;

  // Newlines that are layout, which the format writes again when the reply returns as history.
  size_t newlines_before_calls = 0;
  bool pads_reasoning = false;  // any number, beside the markers of reasoning
};

}  // namespace longskim
