#include <fmt/core.h>

#include "base/console.h"
#include "base/units.h"
#include "checkpoint/locate.h"
#include "cli/commands.h"
#include "engine/weights.h"
#include "models/model.h"

namespace longskim {
namespace {

// A config that cannot be used is bad input. Weights that do not match it are a failed check.
int verify(const std::filesystem::path& folder) {
  const Config config = read_model_config(folder);
  make_model(config, Precision::kFast, Drafts::kWith);
  try {
    const Checkpoint checkpoint(folder);
    const auto model = model_with_drafts(config, Precision::kFast, checkpoint);
    const Weights weights(model->tensors(), checkpoint);
    int64_t bytes = 0;
    for (const auto& named : checkpoint.tensors()) bytes += named.second->bytes();
    fmt::print("{}: {} tensors, {}. Names, types, shapes and file sizes are as expected.\n",
               folder.string(), checkpoint.tensors().size(), format_bytes(bytes));
    return 0;
  } catch (const BadInput& fault) {
    notice(fault.what());
    return 1;
  }
}

}  // namespace

Action declare_verify(Flags& flags) {
  const auto model = std::make_shared<std::string>();
  flags.required("MODEL", *model, "A folder, or a hub name with an optional @revision");
  return [model] { return verify(locate_model(*model, {})); };
}

}  // namespace longskim
