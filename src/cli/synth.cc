#include "analysis/synth.h"

#include <fmt/format.h>

#include "base/console.h"
#include "base/error.h"
#include "cli/commands.h"
#include "models/presets.h"

namespace longskim {

Action declare_synth(Flags& flags) {
  struct Arguments {
    std::string preset;
    std::string size = "tiny";
    std::string out;
    std::optional<uint64_t> seed;
  };
  const auto arguments = std::make_shared<Arguments>();
  flags.required("PRESET", arguments->preset,
                 fmt::format("One of {}", fmt::join(preset_names(), ", ")));
  flags.choice("--size", arguments->size, {"tiny", "slice", "full"},
               "tiny is a few megabytes; slice is a few layers at the real widths; "
               "full has the released shapes, as sparse files of zeros");
  flags.required("--out", arguments->out, "A new or empty folder");
  flags.seed("--seed", arguments->seed, "The same seed gives the same bytes. By default, 0");
  return [arguments] {
    if (arguments->size == "full") {
      if (arguments->seed)
        throw BadInput("--seed: expected none with --size full, which is all zeros");
      synthesize_hollow(preset_config(arguments->preset, PresetSize::kFull), arguments->out);
      return 0;
    }
    const PresetSize size = arguments->size == "tiny" ? PresetSize::kTiny : PresetSize::kSlice;
    synthesize(preset_config(arguments->preset, size), arguments->seed.value_or(0), arguments->out);
    notice(
        fmt::format("wrote {}. Its weights are random, and so are its answers.", arguments->out));
    return 0;
  };
}

}  // namespace longskim
