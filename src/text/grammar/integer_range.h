#pragma once

#include "text/grammar/grammar.h"

namespace longskim {

// The integers from `least` to `most` as JSON writes them, with no leading zero and no "-0".
// Each bound has at most 18 digits.
Grammar::Items integers_between(Grammar& grammar, int64_t least, int64_t most);

}  // namespace longskim
