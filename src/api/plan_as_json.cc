#include "analysis/plan/presentation.h"
#include "api/options.h"
#include "api/public_errors.h"

namespace longskim {

std::string plan_as_json(const std::string& model, const LoadOptions& options) {
  return with_public_errors([&] {
    const NamedConfig config = find_config(model);
    return plans_as_json(make_plans({&config, 1}, {engine_options_for(options)}));
  });
}

}  // namespace longskim
