#include "engine/cache/cache_files.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <random>

#include "base/console.h"
#include "base/error.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeader("longskim\1\0\0\0\0\0\0\0", 16);
constexpr int64_t kMostQueuedBytes = 64 << 20;

class Checksum {
 public:
  explicit Checksum(const fs::path& path) {
    XXH3_64bits_reset(state_.get());
    const std::string names = path.parent_path().filename() / path.filename();
    add(names.data(), names.size());
  }

  void add(const void* bytes, size_t count) { XXH3_64bits_update(state_.get(), bytes, count); }

  std::string digest() const {
    XXH64_canonical_t bytes;
    XXH64_canonicalFromHash(&bytes, XXH3_64bits_digest(state_.get()));
    return {std::begin(bytes.digest), std::end(bytes.digest)};
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

std::optional<std::span<const std::byte>> payload_of(const fs::path& path,
                                                     std::span<const std::byte> file) {
  constexpr size_t kSumBytes = sizeof(XXH64_canonical_t);
  if (file.size() < kHeader.size() + kSumBytes) return std::nullopt;
  const auto payload = file.subspan(kHeader.size(), file.size() - kHeader.size() - kSumBytes);
  Checksum sum(path);
  sum.add(payload.data(), payload.size());
  if (std::memcmp(file.data(), kHeader.data(), kHeader.size()) != 0 ||
      std::memcmp(file.last(kSumBytes).data(), sum.digest().data(), kSumBytes) != 0) {
    return std::nullopt;
  }
  return payload;
}

}  // namespace

class CacheFiles::Draft {
 public:
  explicit Draft(const fs::path& target)
      : target_(target),
        file_(fmt::format("{}.{:x}.incomplete", target.string(), std::random_device()()),
              O_WRONLY | O_CREAT | O_EXCL, 0600),
        sum_(target) {}
  ~Draft() { unlink(file_.path().c_str()); }

  void add(std::string_view piece) {
    file_.write_at(size_, piece);
    sum_.add(piece.data(), piece.size());
    size_ += std::ssize(piece);
  }

  // Returns the file's size.
  int64_t finish() {
    file_.write_at(0, kHeader);
    file_.write_at(size_, sum_.digest());
    if (rename(file_.path().c_str(), target_.c_str()) != 0) file_.fail("rename");
    return file_.size();
  }

 private:
  const fs::path target_;
  const File file_;
  Checksum sum_;
  int64_t size_ = kHeader.size();
};

CacheFiles::CacheFiles(fs::path folder, int64_t limit) : folder_(std::move(folder)), limit_(limit) {
  create_directories(folder_);
  for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
    names_.insert(file.path().filename());
  }
  enqueue(0, [this] { trim(); });
  writer_ = std::thread([this] { work(); });
}

CacheFiles::~CacheFiles() {
  enqueue(0, [this] { closing_ = true; });
  writer_.join();
}

bool CacheFiles::has(const std::string& name) const {
  return with_names([&](const auto& names) { return names.contains(name); });
}

void CacheFiles::forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  names_.erase(name);
}

bool CacheFiles::read(const std::string& name, const Use& use) {
  std::optional<MappedFile> file;
  return pass_on(
      name, [&] { return file.emplace(folder_ / name).bytes(); }, use);
}

bool CacheFiles::read_into(std::span<std::byte> room, const std::string& name, const Use& use) {
  return pass_on(
      name, [&] { return read_directly(folder_ / name, room); }, use);
}

bool CacheFiles::pass_on(const std::string& name,
                         const std::function<std::span<const std::byte>()>& fetch, const Use& use) {
  std::span<const std::byte> file;
  try {
    file = fetch();
  } catch (const Error&) {  // most likely removed by another process
    forget(name);
    return false;
  }
  const fs::path path = folder_ / name;
  if (const auto payload = payload_of(path, file); payload && use(*payload)) return true;
  notice(fmt::format("removing {} from the cache, as it is damaged", path.string()));
  unlink(path.c_str());
  forget(name);
  return false;
}

void CacheFiles::write(const std::string& name, std::string piece, bool first, bool last) {
  if (last) {
    const std::lock_guard lock(mutex_);
    names_.insert(name);
  }
  const int64_t bytes = std::ssize(piece);
  enqueue(bytes, [=, this, piece = std::move(piece)] { write_now(name, piece, first, last); });
}

void CacheFiles::write_now(const std::string& name, std::string_view piece, bool first, bool last) {
  try {
    if (first) draft_ = std::make_unique<Draft>(folder_ / name);
    if (draft_) draft_->add(piece);
    if (draft_ && last) stored_bytes_ += draft_->finish();
  } catch (const Error& error) {
    draft_.reset();
    if (!std::exchange(has_complained_, true)) {
      notice(fmt::format("{}. What cannot be stored is kept in memory only.", error.what()));
    }
  }
  if (!last) return;
  if (!draft_) forget(name);
  draft_.reset();
  if (stored_bytes_ > limit_) trim();
}

void CacheFiles::mark_used(std::vector<std::string> names) {
  enqueue(0, [this, names = std::move(names)] {
    auto time = fs::file_time_type::clock::now();
    std::error_code gone;
    for (const std::string& name : names) {
      last_write_time(folder_ / name, time, gone);
      time -= std::chrono::microseconds(1);
    }
  });
}

// Looks at the disk, since other processes write there too. Removes what was used longest ago.
void CacheFiles::trim() {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  std::error_code gone;
  stored_bytes_ = 0;
  for (fs::recursive_directory_iterator at(folder_.parent_path(), gone), end; at != end;
       at.increment(gone)) {
    const auto bytes = static_cast<int64_t>(at->file_size(gone));
    if (gone) continue;  // or a folder
    stored_bytes_ += bytes;
    files.emplace_back(at->last_write_time(gone), bytes, at->path());
  }
  if (stored_bytes_ <= limit_) return;
  std::ranges::sort(files);
  for (const auto& [time, bytes, path] : files) {
    if (stored_bytes_ <= limit_ / 10 * 9) break;
    unlink(path.c_str());
    stored_bytes_ -= bytes;
    if (path.parent_path() == folder_) forget(path.filename());
  }
}

void CacheFiles::enqueue(int64_t bytes, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  queued_bytes_ += bytes;
  tasks_.emplace_back(bytes, std::move(task));
  changed_.notify_all();
}

void CacheFiles::work() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    changed_.wait(lock, [&] { return !tasks_.empty(); });
    const auto [bytes, task] = std::move(tasks_.front());
    lock.unlock();
    task();
    lock.lock();
    queued_bytes_ -= bytes;
    tasks_.pop_front();
    changed_.notify_all();
  }
}

bool CacheFiles::has_room() const {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ < kMostQueuedBytes;
}

void CacheFiles::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return tasks_.empty(); });
}

}  // namespace longskim
