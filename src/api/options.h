// From the public options to the engine's. Each throws BadInput for a value out of range.
#pragma once

#include "engine/cache/disk_store.h"
#include "engine/request.h"
#include "longskim/longskim.h"

namespace longskim {

EngineOptions engine_options_for(const LoadOptions& options);
DiskOptions disk_options_for(const LoadOptions& options);

// Over the request's own sampling settings.
void apply_reply_options(const ReplyOptions& options, Request& request);

}  // namespace longskim
