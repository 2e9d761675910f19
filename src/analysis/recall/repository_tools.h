// The two tools through which a model looks at a repository that is not in its prompt.
#pragma once

#include <span>

#include "base/json.h"
#include "text/documents.h"

namespace longskim::recall {

// As a chat-completions request declares them.
Json repository_tools();

// A call that cannot be run gets a result that says why.
std::string run_tool(std::span<const Document> files, const std::string& name,
                     const std::string& arguments);

}  // namespace longskim::recall
