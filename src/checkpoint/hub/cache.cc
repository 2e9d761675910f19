#include "checkpoint/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/console.h"
#include "base/error.h"
#include "checkpoint/hub/client.h"

namespace longskim::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kLockMode = 0664;  // the group may share the cache
constexpr double kLockPollSeconds = 0.1;
constexpr int64_t kMaxRefBytes = 64;
constexpr const char* kDescriptionSuffix = "~chat";  // no git revision has a tilde in its name

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

std::optional<std::string> read_ref(const fs::path& path) {
  if (size_on_disk(path).value_or(INT64_MAX) > kMaxRefBytes) return {};
  std::string commit = read_file(path, kMaxRefBytes);
  if (commit.ends_with('\n')) commit.pop_back();
  return is_sha1(commit) ? std::optional(commit) : std::nullopt;
}

void write_ref(const fs::path& path, const std::string& commit) {
  fs::create_directories(path.parent_path());
  write_file(path, commit);  // Python would take a newline as part of the commit
}

}  // namespace

Cache::Cache(const CacheSettings& settings, const ModelName& model)
    : root_(settings.folder),
      folder_(root_ / folder_name(model.repository)),
      revision_(model.revision),
      use_symlinks_(settings.use_symlinks) {}

fs::path Cache::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

fs::path Cache::blob(const std::string& hash) const { return folder_ / "blobs" / hash; }

// Python's own partial files have other names, so neither program appends to the other's.
fs::path Cache::partial(const std::string& hash) const {
  return blob(hash + ".longskim.incomplete");
}

fs::path Cache::lock(const std::string& hash) const {
  return root_ / ".locks" / folder_.filename() / (hash + ".lock");
}

fs::path Cache::own_note(const std::string& commit) const {
  return folder_ / "longskim" / (commit + ".json");
}

fs::path Cache::python_note(const std::string& commit) const {
  return folder_ / "trees" / (commit + ".json");
}

std::optional<std::string> Cache::pinned_commit() const {
  return read_ref(folder_ / "refs/longskim" / revision_);
}

std::optional<std::string> Cache::python_commit() const {
  return read_ref(folder_ / "refs" / revision_);
}

std::optional<std::string> Cache::described_commit() const {
  return read_ref(folder_ / "refs/longskim" / (revision_ + kDescriptionSuffix));
}

void Cache::create_folders() const {
  for (const fs::path& folder :
       {folder_ / "snapshots", folder_ / "blobs", root_ / ".locks" / folder_.filename()}) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (!error) continue;
    throw BadInput(
        "cannot create {}: {}. Set HF_HOME or HF_HUB_CACHE to a folder that you may write to.",
        folder.string(), error.message());
  }
}

void Cache::pin(const std::string& commit) const {
  write_ref(folder_ / "refs/longskim" / revision_, commit);
  // This lets Python find the files offline. A ref that it already has is its own to move.
  const fs::path python_ref = folder_ / "refs" / revision_;
  if (!is_sha1(revision_) && !fs::exists(python_ref)) write_ref(python_ref, commit);
}

void Cache::pin_description(const std::string& commit) const {
  write_ref(folder_ / "refs/longskim" / (revision_ + kDescriptionSuffix), commit);
}

void Cache::link(const fs::path& blob, const fs::path& target, bool shared) const {
  fs::create_directories(target.parent_path());
  // Made outside the snapshot and renamed, so that a reader never meets half a copy.
  const fs::path draft = fmt::format("{}.{}.incomplete", blob.string(), getpid());
  fs::remove(draft);
  const fs::path relative = blob.lexically_relative(target.parent_path());
  if (use_symlinks_ && symlink(relative.c_str(), draft.c_str()) == 0) {
    fs::rename(draft, target);
  } else if (shared) {
    fs::copy_file(blob, draft);
    fs::rename(draft, target);
  } else {
    fs::rename(blob, target);
  }
}

BlobLock::BlobLock(const fs::path& path, const std::string& label, const std::stop_token& stop)
    : file_(path, O_RDWR | O_CREAT, kLockMode) {
  fchmod(file_.descriptor(), kLockMode);  // despite the umask; fails harmlessly on another's file
  // Where the file system has no locks the work goes ahead, guarded by the hash check.
  for (bool told = false; flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       told = true) {
    if (!told) notice(fmt::format("waiting for another download of {}", label));
    pause(kLockPollSeconds, stop);
  }
}

std::optional<int64_t> size_on_disk(const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  return error ? std::nullopt : std::optional(size);
}

}  // namespace longskim::hub
