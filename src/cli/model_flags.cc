#include "cli/model_flags.h"

#include "analysis/device_check.h"
#include "base/interrupt.h"
#include "cli/under_launcher.h"

namespace longskim {
namespace {

void check_device(Precision precision) try { check_gpus(precision); } catch (const Interrupted&) {
  throw;
} catch (const Error& error) {
  throw BadInput("--device cuda: {}", error.what());
}

}  // namespace

void ModelFlags::declare(Flags& flags) {
  flags.required("MODEL", model_, kModelHelp);
  declare_settings(flags);
}

void ModelFlags::declare_optional(Flags& flags) {
  flags.text("MODEL", model_, kModelHelp);
  declare_settings(flags);
}

void ModelFlags::declare_settings(Flags& flags) {
  engine.declare(flags);
  cache_.declare(flags);
  declare_consent(flags, download_);
  flags.on_other_ranks = [this] {
    return run_as_other_rank([this] { return RankSettings{folder(), engine_options()}; });
  };
}

EngineOptions ModelFlags::engine_options() const {
  EngineOptions options = with_ranks(engine.options());
  if (options.device == DeviceChoice::kCuda) check_device(options.precision);
  return options;
}

}  // namespace longskim
