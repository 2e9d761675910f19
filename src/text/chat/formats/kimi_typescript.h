// Kimi K2.x is shown its tools as TypeScript types, which Moonshot derives from their JSON schemas.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/chat/chat.h"

namespace longskim {

// Nothing if any schema has no such form. The model is then shown JSON for all of the tools.
std::optional<std::string> typescript_declarations(const std::vector<const Tool*>& tools);

}  // namespace longskim
