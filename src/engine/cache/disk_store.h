// Snapshots on disk. NAME.page holds the filled rows of a page, log by log and head by head.
// NAME.end holds a snapshot's carries, and then its logits if it has them. NAME.half holds
// those of a partial snapshot, which is whole once a tail of tokens has followed.
#pragma once

#include "engine/cache/cache_files.h"
#include "engine/cache/identity.h"
#include "engine/cache/prefix_tree.h"

namespace longskim {

struct DiskOptions {
  static constexpr int64_t kDefaultBytes = int64_t{32} << 30;

  // With no folder, the user's cache folder.
  static DiskOptions in(const std::optional<std::string>& folder, int64_t bytes);

  std::filesystem::path root() const { return folder / "prefixes-v1"; }
  std::filesystem::path hashes() const { return root() / "hashes"; }
  std::filesystem::path state() const { return root() / "state"; }    // a folder for each identity
  std::filesystem::path labels() const { return root() / "labels"; }  // its model's folder
  std::filesystem::path settings() const { return root() / "settings"; }  // and settings, in words

  std::filesystem::path folder;
  int64_t bytes = 0;  // 0 turns the store off
};

// All calls come from the thread that runs the model, since only that may reach a device's memory.
// It copies state out in small pieces between steps, and another thread writes them.
class DiskStore {
 public:
  // Runs its argument, which allocates, making room for it if need be.
  using WithRoom = std::function<void(const std::function<void()>&)>;

  // A folder that cannot be used gives a notice, and a store that holds nothing.
  DiskStore(Engine& engine, const DiskOptions& options);

  // Null while the store is off, or the weights are still being hashed.
  CacheFiles* files();

  // Why a prompt that was stored by an earlier process would not be found, if that is known.
  std::string excuse();

  // The deepest start that is stored, if that is deeper than the match's.
  std::optional<Snapshot> load(const PrefixNames& prompt, const PrefixTree::Match& in_memory,
                               const WithRoom& with_room);

  // What is evicted before its turn comes is not stored.
  void save(const std::shared_ptr<const PrefixTree::Entry>& entry);
  void save(std::string name, std::string payload);

  // Passes on one piece. False if there was none, or the writer is behind.
  bool pump();
  bool has_work() const { return !small_files_.empty() || !entries_.empty(); }
  void flush();

  // Waits a while for the weights' hashes, and writes all that is queued.
  void close();

 private:
  void open(std::chrono::milliseconds patience);
  void turn_off(const std::exception& cause);
  std::vector<int64_t> stored_positions(const PrefixNames& prompt) const;
  bool load_end(const PrefixNames& prompt, Snapshot& snapshot, const WithRoom& with_room);
  bool load_pages(const PrefixNames& prompt, Snapshot& snapshot, const WithRoom& with_room);
  std::shared_ptr<StateBlock> new_block(StateBlock::Kind kind, const WithRoom& with_room);
  bool pump_entry(const PrefixTree::Entry& entry);

  Engine& engine_;
  const DiskOptions options_;
  std::optional<StateIdentity> identity_;  // absent once the store is off
  std::optional<CacheFiles> files_;
  bool model_changed_ = false;
  bool has_outgrown_ = false;

  std::deque<std::pair<std::string, std::string>> small_files_;
  std::deque<std::weak_ptr<const PrefixTree::Entry>> entries_;
  size_t next_file_ = 0;     // of the first entry: its pages, and then its end
  int64_t next_byte_ = 0;    // of that file
  bool is_partial_ = false;  // as the entry was when that file began
};

}  // namespace longskim
