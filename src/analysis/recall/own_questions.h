// The user's own documents and questions, from JSON Lines.
#pragma once

#include <filesystem>

#include "analysis/recall/haystack.h"

namespace longskim::recall {

// One for each distinct document, with its context left at 0. Throws BadInput, naming the line.
std::vector<Haystack> read_own_questions(const std::filesystem::path& path);

}  // namespace longskim::recall
