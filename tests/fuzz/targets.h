// What is done with an input, for each parser. A target throws Error if the input is refused, and
// aborts if a promise about accepted input is broken.
#pragma once

#include <map>
#include <string_view>

namespace longskim::fuzz {

using Target = void(std::string_view input);

Target safetensors, config, tokenizer, output_parser, schema, chat_completions, completions,
    messages, responses, cache_files, lock;

// By the name of their folder in corpus/.
inline const std::map<std::string_view, Target*> kTargets = {{"safetensors", safetensors},
                                                             {"config", config},
                                                             {"tokenizer", tokenizer},
                                                             {"output_parser", output_parser},
                                                             {"schema", schema},
                                                             {"chat_completions", chat_completions},
                                                             {"completions", completions},
                                                             {"messages", messages},
                                                             {"responses", responses},
                                                             {"cache_files", cache_files},
                                                             {"lock", lock}};

}  // namespace longskim::fuzz
