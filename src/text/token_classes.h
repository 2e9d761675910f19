// Classes of tokens that read alike, such as "The", " the" and "THÉ". DeepSeek V4.1's n-gram memory
// hashes these, and its checkpoint does not hold them.
#pragma once

#include <filesystem>
#include <vector>

namespace longskim {

// By id, numbered in the order of first appearance. Throws BadInput if the folder's tokenizer does
// not make the `expected` number. One that covers only a part of the vocabulary may make fewer.
std::vector<int64_t> read_token_classes(const std::filesystem::path& folder, int64_t vocabulary,
                                        int64_t expected);

}  // namespace longskim
