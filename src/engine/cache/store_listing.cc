#include "engine/cache/store_listing.h"

#include <algorithm>

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShownIdDigits = 8;
constexpr int64_t kLongestLabel = 4096;

std::string label_in(const fs::path& file) {
  return is_regular_file(file) ? read_file(file, kLongestLabel) : "";
}

StoredState examine_stored_state(const fs::path& folder, const DiskOptions& options) {
  StoredState state{.id = folder.filename().string().substr(0, kShownIdDigits),
                    .model = label_in(options.labels() / folder.filename()),
                    .settings = label_in(options.settings() / folder.filename()),
                    .folder = folder};
  auto last_use = fs::file_time_type::min();
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    std::error_code gone;  // another process may be trimming the store
    const auto bytes = static_cast<int64_t>(file.file_size(gone));
    if (gone) continue;
    state.bytes += bytes;
    state.snapshots += file.path().extension() == ".end" || file.path().extension() == ".half";
    last_use = std::max(last_use, file.last_write_time(gone));
  }
  if (state.bytes > 0) {
    const std::chrono::duration<double> idle = fs::file_time_type::clock::now() - last_use;
    state.idle_seconds = std::max(idle.count(), 0.0);
  }
  return state;
}

}  // namespace

std::vector<StoredState> list_stored_state(const DiskOptions& options) {
  std::vector<StoredState> all;
  if (!exists(options.state())) return all;
  for (const fs::directory_entry& entry : fs::directory_iterator(options.state())) {
    if (entry.is_symlink() || !entry.is_directory()) continue;
    StoredState state = examine_stored_state(entry.path(), options);
    if (state.bytes > 0) all.push_back(std::move(state));
  }
  std::ranges::sort(all, {}, &StoredState::idle_seconds);
  return all;
}

void clear_stored_state(const StoredState& state) {
  for (const fs::directory_entry& file : fs::directory_iterator(state.folder)) remove(file.path());
}

}  // namespace longskim
