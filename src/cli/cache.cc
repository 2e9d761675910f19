#include <nlohmann/json.hpp>

#include <algorithm>

#include "analysis/report.h"
#include "base/json.h"
#include "base/units.h"
#include "cli/commands.h"
#include "engine/cache/store_listing.h"

namespace longskim {
namespace {

struct CacheArguments {
  std::string action = "list";
  std::optional<std::string> id, folder;
  bool json = false;
};

int64_t bytes_of_all(const std::vector<StoredState>& all) {
  int64_t bytes = 0;
  for (const StoredState& state : all) bytes += state.bytes;
  return bytes;
}

std::string stored_state_json(const DiskOptions& disk, const std::vector<StoredState>& all) {
  Json models = Json::array();
  for (const StoredState& state : all) {
    models.push_back({{"id", state.id},
                      {"model", state.model},
                      {"settings", state.settings},
                      {"bytes", state.bytes},
                      {"snapshots", state.snapshots},
                      {"idle_seconds", state.idle_seconds}});
  }
  const Json whole = {
      {"folder", disk.folder.string()}, {"bytes", bytes_of_all(all)}, {"models", models}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string stored_state_table(const std::string& title, const std::vector<StoredState>& all) {
  if (all.empty()) return title + "\n";
  ReportTable table{"", "<>>><", {{"id", "size", "snapshots", "unused for", "settings", "model"}}};
  for (const StoredState& state : all) {
    table.rows.push_back({state.id, format_bytes(state.bytes), format_count(state.snapshots),
                          format_duration(state.idle_seconds),
                          state.settings.empty() ? "unknown" : state.settings,
                          state.model.empty() ? "unknown" : state.model});
  }
  return Report{title, {table}}.text();
}

int manage_cache(const CacheArguments& arguments) {
  const DiskOptions disk = DiskOptions::in(arguments.folder, DiskOptions::kDefaultBytes);
  std::vector<StoredState> all = list_stored_state(disk);
  if (arguments.id) {
    std::erase_if(all, [&](const StoredState& state) { return state.id != *arguments.id; });
    if (all.empty())
      throw BadInput("ID: found '{}', expected one that `cache` lists", *arguments.id);
  }
  const bool clears = arguments.action == "clear";
  if (clears) std::ranges::for_each(all, clear_stored_state);
  const std::string title = fmt::format("{}{} in {}", clears ? "Cleared " : "",
                                        format_bytes(bytes_of_all(all)), disk.folder.string());
  fmt::print("{}", arguments.json ? stored_state_json(disk, all) : stored_state_table(title, all));
  return 0;
}

}  // namespace

Action declare_cache(Flags& flags) {
  const auto arguments = std::make_shared<CacheArguments>();
  flags.choice("ACTION", arguments->action, {"list", "clear"}, "Downloaded models are left alone");
  flags.text("ID", arguments->id, "Only this one of those listed");
  flags.text("--cache-dir", arguments->folder, "By default, ~/.cache/longskim");
  flags.toggle("--json", arguments->json, "Print one JSON value");
  return [arguments] { return manage_cache(*arguments); };
}

}  // namespace longskim
