// One repository's folder in the cache that Python's huggingface_hub also reads and writes:
//
//   blobs/HASH                       a file's bytes
//   blobs/HASH.longskim.incomplete   the first part of them
//   snapshots/COMMIT/PATH            a link to a blob, or the file itself
//   refs/REVISION                    a commit, which Python moves whenever it is online
//   refs/longskim/REVISION           a commit, which moves only on request
//   refs/longskim/REVISION~chat      a commit of which only the chat format's files were fetched
//   trees/COMMIT.json                Python's note of the commit's files
//   longskim/COMMIT.json             ours, of the files that the engine reads
//
// Reading takes no lock and writes nothing, so the cache may be read-only.
#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "base/file.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"

namespace longskim::hub {

class Cache {
 public:
  using Path = std::filesystem::path;

  Cache(const CacheSettings& settings, const ModelName& model);

  const Path& root() const { return root_; }
  Path snapshot(const std::string& commit) const;
  Path blob(const std::string& hash) const;
  Path partial(const std::string& hash) const;
  Path lock(const std::string& hash) const;
  Path own_note(const std::string& commit) const;
  Path python_note(const std::string& commit) const;

  std::optional<std::string> pinned_commit() const;
  std::optional<std::string> python_commit() const;
  std::optional<std::string> described_commit() const;

  void create_folders() const;

  // The snapshot must exist: Python calls a repository with a dangling ref corrupt.
  void pin(const std::string& commit) const;

  // Unlike `pin`, this does not tie a later download of the weights to the commit.
  void pin_description(const std::string& commit) const;

  // Makes `target`, in a snapshot, show the bytes of `blob`. Where links are off or impossible, a
  // blob that is `shared` with other snapshots is copied, and any other is moved.
  void link(const Path& blob, const Path& target, bool shared) const;

 private:
  Path root_;
  Path folder_;
  std::string revision_;
  bool use_symlinks_;
};

// Excludes other writers of one blob, Python included, for as long as it lives.
class BlobLock {
 public:
  // Waits for the lock, saying so. `label` names the file.
  BlobLock(const std::filesystem::path& path, const std::string& label,
           const std::stop_token& stop);

 private:
  File file_;
};

// Follows links. Nothing if there is no regular file.
std::optional<int64_t> size_on_disk(const std::filesystem::path& path);

}  // namespace longskim::hub
