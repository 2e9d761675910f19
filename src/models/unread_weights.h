// Weights that a release holds and a text engine skips. They count towards the download alone.
#pragma once

#include "base/config.h"

namespace longskim {

// An image encoder's matrices, and a draft layer's copies of the embedding and the head.
int64_t unread_bytes(const Config& config);

}  // namespace longskim
