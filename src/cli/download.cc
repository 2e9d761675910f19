#include <fmt/core.h>

#include <memory>

#include "base/console.h"
#include "cli/commands.h"
#include "cli/model_flags.h"

namespace longskim {
namespace {

// The files may be wanted all the same, for a later release or another program.
void warn_if_unsupported(const std::filesystem::path& folder) try {
  check_model_config(folder);
} catch (const BadInput& error) {
  notice(fmt::format("this version cannot run the model: {}", error.what()));
}

}  // namespace

Action declare_download(Flags& flags) {
  struct Arguments {
    std::string model;
    DownloadOptions options{.before_weights = warn_if_unsupported};
  };
  const auto arguments = std::make_shared<Arguments>();
  flags.required("MODEL", arguments->model, "A hub name, as owner/name or owner/name@revision");
  flags.toggle("--update", arguments->options.update,
               "Move to the revision's newest commit, and check every file's hash");
  declare_consent(flags, arguments->options);
  return [arguments] {
    fmt::print("{}\n", locate_model(arguments->model, arguments->options).string());
    return 0;
  };
}

}  // namespace longskim
