#include "checkpoint/hub/download.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/console.h"
#include "base/interrupt.h"
#include "base/json.h"
#include "base/together.h"
#include "base/units.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/consent.h"
#include "checkpoint/hub/digest.h"
#include "checkpoint/hub/listing.h"
#include "checkpoint/hub/snapshot.h"
#include "checkpoint/hub/transfer.h"
#include "checkpoint/shard_index.h"

namespace longskim::hub {
namespace {

namespace fs = std::filesystem;

using Files = std::vector<RemoteFile>;

// One connection seldom fills a fast link, and one file is hashed while others arrive.
constexpr size_t kFilesAtOnce = 4;

constexpr int64_t kMostBytesToHashHere = 64 << 20;

int64_t total_size(const Files& files) {
  int64_t bytes = 0;
  for (const RemoteFile& file : files) bytes += file.size.value_or(0);
  return bytes;
}

bool is_weights(const RemoteFile& file) { return file.path.ends_with(".safetensors"); }

bool has_size_of(const RemoteFile& file, const fs::path& path) {
  const std::optional<int64_t> size = size_on_disk(path);
  return size && size == file.size.value_or(*size);
}

bool has_bytes_of(const RemoteFile& file, const fs::path& path, const std::stop_token& stop,
                  SharedProgress* progress = nullptr) {
  const auto on_read = [&](int64_t bytes) {
    if (interrupt_requested() || stop.stop_requested()) throw Interrupted();
    if (progress) progress->advance(bytes);
  };
  return has_size_of(file, path) &&
         (file.hash.empty() || hash_file(File(path, O_RDONLY), file.hash, on_read) == file.hash);
}

class Download {
 public:
  Download(const Cache& cache, const ModelName& model, const std::string& revision,
           const DownloadOptions& options)
      : cache_(cache),
        options_(options),
        consent_(options.yes),
        client_(NetworkSettings::from_environment(), model),
        listing_(client_, revision) {}

  std::string run() {
    const Files files = choose_files();
    Files missing = without_cached(files);
    if (!missing.empty()) {
      const int64_t bytes = total_size(missing) - partial_size(missing);
      announce(files, missing, bytes);
      if (options_.before_weights && std::ranges::any_of(missing, is_weights)) {
        const RemoteFile& config = files.front();
        const auto is_config = [&](const RemoteFile& file) { return file.path == config.path; };
        if (std::erase_if(missing, is_config) > 0) fetch({config});
        options_.before_weights(cache_.snapshot(commit()));
      }
      require_free_space(cache_.blob(""), bytes);
      consent_.require(bytes);
      fetch(missing);
    }
    write_note(cache_, commit(), files);
    return commit();
  }

  HubHashes run_for_hashes() {
    Files files = choose_files();
    Files small;
    for (const RemoteFile& file : files) {
      const bool is_known = is_sha256(file.hash) && file.size;
      if (!is_weights(file) ||
          (!is_known && file.size.value_or(INT64_MAX) <= kMostBytesToHashHere)) {
        small.push_back(file);
      } else if (!is_known) {
        throw Unreachable(
            "the server gives no SHA-256 for {} of {}. Download the model and name its folder, or "
            "set HF_ENDPOINT to another mirror.",
            file.path, name());
      }
    }
    fetch(small);
    for (RemoteFile& file : files) {
      if (std::ranges::count(small, file.path, &RemoteFile::path) > 0) file.hash.clear();
    }
    return {cache_.snapshot(commit()), files};
  }

  std::string run_for_description() {
    const std::optional<RemoteFile> config = find_small(kConfigFile);
    if (!config) {
      throw BadInput("{} has no {}. Name a repository that holds a model's safetensors release.",
                     name(), kConfigFile);
    }
    Files files = {*config};
    for (const char* path : kChatFiles) {
      if (const std::optional<RemoteFile> file = find_small(path)) files.push_back(*file);
    }
    cache_.create_folders();
    fetch(without_cached(files));
    return commit();
  }

 private:
  const std::string& commit() const { return listing_.commit(); }
  std::string name() const { return client_.model().text(); }
  fs::path target(const RemoteFile& file) const { return cache_.snapshot(commit()) / file.path; }

  // What names the file's blob, partial file and lock.
  std::string key(const RemoteFile& file) const {
    return file.hash.empty() ? sha256(commit() + "/" + file.path) : file.hash;
  }

  int64_t partial_size(const Files& files) const {
    int64_t bytes = 0;
    for (const RemoteFile& file : files) {
      const int64_t length = size_on_disk(cache_.partial(key(file))).value_or(0);
      if (length <= file.size) bytes += length;
    }
    return bytes;
  }

  // Any file but the weights. These may be fetched unasked, and a larger one could not be read.
  std::optional<RemoteFile> find_small(const char* path) {
    std::optional<RemoteFile> file = listing_.find(path);
    if (file && file->size > kMaxJsonFileBytes) refuse_as_large(*file);
    return file;
  }

  [[noreturn]] void refuse_as_large(const RemoteFile& file) const {
    throw BadInput("{} of {}: found {}, expected at most {}", file.path, name(),
                   file.size ? format_bytes(*file.size) : "more", format_bytes(kMaxJsonFileBytes));
  }

  // The config and other small files come first, so that a gate or a broken link shows before the
  // long wait.
  Files choose_files() {
    const std::optional<RemoteFile> index = find_small(kShardIndexName);
    const std::optional<RemoteFile> weights = index ? index : listing_.find(kSingleShardName);
    const std::optional<RemoteFile> config = find_small(kConfigFile);
    if (!weights && listing_.holds_gguf()) {
      throw BadInput(
          "{} holds GGUF files, and longskim reads the safetensors release. Name the repository "
          "that they were converted from.",
          name());
    }
    if (!weights || !config) {
      throw BadInput(
          "{} has no {}. Name a repository that holds a model's safetensors release.", name(),
          config ? fmt::format("{} or {}", kSingleShardName, kShardIndexName) : kConfigFile);
    }
    Files files = {*config};
    for (const char* path : kOptionalFiles) {
      if (const std::optional<RemoteFile> file = find_small(path)) files.push_back(*file);
    }
    files.push_back(*weights);
    cache_.create_folders();
    if (index) add_shards(*index, files);
    return files;
  }

  // The index is the one file that is fetched before the size of the whole is known.
  void add_shards(const RemoteFile& index, Files& files) {
    if (!has_bytes_of(index, target(index), {})) fetch({index});
    std::vector<std::string> absent;
    for (const std::string& path : read_shard_index(target(index)).shards) {
      if (!is_weights({path})) {
        throw BadInput("{}: found the shard {}, expected a .safetensors file",
                       target(index).string(), path);
      }
      if (const std::optional<RemoteFile> shard = listing_.find(path)) {
        files.push_back(*shard);
      } else {
        absent.push_back(path);
      }
    }
    if (absent.empty()) return;
    throw BadInput(
        "{} lacks shards that its index names: {}. If it is still being uploaded, try again later.",
        name(), fmt::join(absent, ", "));
  }

  // Links a blob that some other snapshot or program left. Its name does not prove its content,
  // since Python checks only sizes. The caller holds the lock.
  bool link_cached_blob(const RemoteFile& file, const std::stop_token& stop,
                        SharedProgress* progress = nullptr) const {
    if (!has_bytes_of(file, cache_.blob(key(file)), stop, progress)) return false;
    cache_.link(cache_.blob(key(file)), target(file), /*shared=*/true);
    return true;
  }

  // Puts in place what the cache already has, and returns the rest.
  Files without_cached(const Files& files) const {
    Files missing;
    Files doubtful;
    for (const RemoteFile& file : files) {
      const bool placed = has_size_of(file, target(file));
      if (placed && !options_.update) continue;
      (placed || has_size_of(file, cache_.blob(key(file))) ? doubtful : missing).push_back(file);
    }
    std::mutex mutex;
    SharedProgress progress(client_.settings().show_progress, "checking", ProgressBar::Unit::kBytes,
                            total_size(doubtful), 0);
    run_together(doubtful.size(), kFilesAtOnce, [&](size_t i, const std::stop_token& stop) {
      const RemoteFile& file = doubtful[i];
      const BlobLock blob_lock(cache_.lock(key(file)), file.path, stop);
      const bool sound = has_size_of(file, target(file))
                             ? has_bytes_of(file, target(file), stop, &progress)
                             : link_cached_blob(file, stop, &progress);
      const std::lock_guard lock(mutex);
      if (!sound) missing.push_back(file);
    });
    return missing;
  }

  void announce(const Files& files, const Files& missing, int64_t bytes) const {
    notice(fmt::format("{} at commit {:.10} has {} in {} files; downloading {} to {}", name(),
                       commit(), format_bytes(total_size(files)), files.size(), format_bytes(bytes),
                       cache_.root().string()));
    const auto unsized = std::ranges::count_if(missing, [](auto& file) { return !file.size; });
    const auto unhashed = std::ranges::count(missing, "", &RemoteFile::hash);
    if (unsized > 0)
      notice(fmt::format(
          "the server gives no size for {} of the files, which these figures leave out", unsized));
    if (unhashed > 0)
      notice(fmt::format(
          "the server gives no hash for {} of the files, so their content cannot be checked",
          unhashed));
    for (const RemoteFile& file : missing) {
      if (!fs::exists(target(file))) continue;
      notice(fmt::format("the cached {} differs from the hub's, and will be replaced", file.path));
    }
  }

  void fetch(const Files& files) {
    SharedProgress progress(client_.settings().show_progress, "downloading",
                            ProgressBar::Unit::kBytes, total_size(files), partial_size(files));
    run_together(files.size(), kFilesAtOnce, [&](size_t i, const std::stop_token& stop) {
      const RemoteFile& file = files[i];
      const BlobLock lock(cache_.lock(key(file)), file.path, stop);
      // Whoever held the lock may have fetched it.
      if (has_bytes_of(file, target(file), stop) || link_cached_blob(file, stop)) {
        return progress.advance(file.size.value_or(0));
      }
      fetch_blob(file, stop, progress);
      cache_.link(cache_.blob(key(file)), target(file), /*shared=*/false);
    });
  }

  // Holds a file of unknown size to the limits that the others met before the start.
  void check_growth(const RemoteFile& file, const File& partial, int64_t bytes) {
    if (file.size) return;
    if (is_weights(file)) return consent_.count_unannounced(bytes);
    if (partial.size() <= kMaxJsonFileBytes) return;
    fs::remove(partial.path());
    refuse_as_large(file);
  }

  void fetch_blob(const RemoteFile& file, const std::stop_token& stop, SharedProgress& progress) {
    Client client(client_.settings(), client_.model(), stop);
    client.assume_reachable();
    const File partial(cache_.partial(key(file)), O_RDWR | O_CREAT);
    const bool resumed = partial.size() > 0;
    check_growth(file, partial, partial.size());
    transfer(client, client.file_url(commit(), file.path), file.size, partial, [&](int64_t bytes) {
      progress.advance(bytes);
      check_growth(file, partial, bytes);
    });
    if (has_bytes_of(file, partial.path(), stop)) {
      // Otherwise a power cut could leave the blob's name on a file of the right size, unwritten.
      partial.settle();
      return fs::rename(partial.path(), cache_.blob(key(file)));
    }
    progress.advance(-partial.size());
    fs::remove(partial.path());
    if (resumed) return fetch_blob(file, stop, progress);  // the older part may be the bad one
    throw Error(
        "{} of {} arrived with the wrong hash (expected {}) and was discarded. Try again; if it "
        "recurs, a mirror or proxy holds a damaged copy.",
        file.path, name(), file.hash);
  }

  const Cache& cache_;
  DownloadOptions options_;
  Consent consent_;
  Client client_;
  Listing listing_;
};

}  // namespace

std::string download(const Cache& cache, const ModelName& model, const std::string& revision,
                     const DownloadOptions& options) {
  return Download(cache, model, revision, options).run();
}

std::string download_description(const Cache& cache, const ModelName& model,
                                 const std::string& revision) {
  return Download(cache, model, revision, {}).run_for_description();
}

HubHashes download_hashes(const Cache& cache, const ModelName& model) {
  return Download(cache, model, model.revision, {}).run_for_hashes();
}

}  // namespace longskim::hub
