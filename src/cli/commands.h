// Each command declares its flags and returns what runs it. One file a command.
#pragma once

#include "cli/flags.h"

namespace longskim {

Action declare_run(Flags& flags);
Action declare_serve(Flags& flags);
Action declare_download(Flags& flags);
Action declare_cache(Flags& flags);
Action declare_logits(Flags& flags);
Action declare_bench(Flags& flags);
Action declare_plan(Flags& flags);
Action declare_recall(Flags& flags);
Action declare_pin(Flags& flags);
Action declare_verify(Flags& flags);
Action declare_synth(Flags& flags);
Action declare_render(Flags& flags);
Action declare_tokenize(Flags& flags);

}  // namespace longskim
