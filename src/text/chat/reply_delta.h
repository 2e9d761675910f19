// What became known of a reply. Each text is valid UTF-8, and any may be empty.
#pragma once

#include <string>
#include <vector>

namespace longskim {

// Only a call's first delta has its names and id.
struct CallDelta {
  size_t index;  // counts the reply's calls from 0
  std::string name;
  std::string name_space;  // if the tool was declared with one
  std::string id;          // empty unless the format has the model write one
  std::string arguments;   // more of a JSON object
};

struct ReplyDelta {
  std::string reasoning;
  std::string content;
  std::vector<CallDelta> calls;

  // Markup that could not be mended, such as a call that was cut off. The reply's calls are then
  // not to be run, and the reply is not a plain success.
  std::string fault;
};

}  // namespace longskim
