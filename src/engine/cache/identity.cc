#include "engine/cache/identity.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/platform.h"
#include "checkpoint/direct_reader.h"
#include "checkpoint/hub/digest.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashDigits = 64;

std::string remembered(const fs::path& note) try {
  const std::string hash = read_file(note, kHashDigits);
  return hash.size() == kHashDigits ? hash : "";
} catch (const BadInput&) {
  return "";
}

// Differs once a file has been changed or replaced.
std::string stamp_of(const fs::path& shard) {
  struct stat status {};
  if (stat(shard.c_str(), &status) != 0) throw Error("{} has gone", shard.string());
  const timespec changed = platform::time_of_change(status);
  return fmt::format("{}-{}-{}-{}.{}", status.st_dev, status.st_ino, status.st_size, changed.tv_sec,
                     changed.tv_nsec);
}

struct Shard {
  fs::path path;
  std::string stamp, hash;
};

}  // namespace

std::string remembered_hash(const fs::path& memory, const fs::path& shard) {
  return remembered(memory / stamp_of(shard));
}

std::string sketch_of_weights(const Checkpoint& checkpoint) {
  constexpr int64_t kPieceBytes = 256 << 10;
  constexpr int64_t kRoomBytes = kPieceBytes + kDiskBlockBytes;
  // Read directly: through a mapping, the pieces would fill a gigabyte of the system's cache.
  Budget unlimited(INT64_MAX);
  const ReadRoom room(unlimited, kRoomBytes, "a piece of the weights");
  const int64_t pieces = ceil_div(256, std::ssize(checkpoint.files()));
  std::string text;
  for (const SafetensorsFile& shard : checkpoint.files()) {
    const int64_t size = std::ssize(shard.contents().bytes());
    text += std::to_string(size);
    const int64_t stride = std::max(kPieceBytes, ceil_div(size, pieces));
    for (int64_t at = 0; at < size; at += stride) {
      const int64_t before = at % kDiskBlockBytes;
      shard.contents().read(at - before, {room.at(0), kRoomBytes});
      text += hub::sha256({reinterpret_cast<const char*>(room.at(before)),
                           static_cast<size_t>(std::min(kPieceBytes, size - at))});
    }
  }
  return hub::sha256(text);
}

std::string describe_state(const Engine& engine) {
  std::string text =
      fmt::format("{} {} {}", Model::kStateVersion, precision_name(engine.precision()),
                  read_model_config(engine.checkpoint().folder()).dump());
  if (engine.is_in_int8()) text += " int8";
  for (const Log& log : engine.model().state().logs()) {
    text += fmt::format(" log {} {} {} {}", encoded_bytes(log.format), log.heads, log.stride,
                        log.rows_per_page);
  }
  for (const Carry& carry : engine.model().state().carries()) {
    text += fmt::format(" carry {} {}", encoded_bytes(carry.format), carry.rows);
  }
  return text;
}

std::string name_settings(const Engine& engine) {
  return fmt::format("{}{}{}", precision_name(engine.precision()),
                     engine.is_in_int8() ? ", int8" : "",
                     engine.model().drafting() ? ", draft layers" : "");
}

std::string fingerprint_of(const Engine& engine) {
  // The number of threads follows a comma.
  const std::string& device = engine.description();
  const std::string text =
      fmt::format("{} {} {} {}", LONGSKIM_VERSION, device.substr(0, device.find(',')),
                  describe_state(engine), sketch_of_weights(engine.checkpoint()));
  return "fp_" + hub::sha256(text).substr(0, 16);
}

StateIdentity::StateIdentity(const Engine& engine, const fs::path& memory) {
  std::vector<Shard> shards;
  for (const SafetensorsFile& file : engine.checkpoint().files()) {
    const std::string stamp = stamp_of(file.path());
    shards.push_back({file.path(), stamp, remembered(memory / stamp)});
  }
  // Other pages than those in use would pass --memory, and push those out.
  const bool may_cache = engine.maps_every_weight();
  const auto find = [this, memory, shards, may_cache, settings = describe_state(engine)] {
    std::string text = settings;
    for (Shard shard : shards) {
      if (shard.hash.empty()) {
        File file(shard.path, O_RDONLY);
        if (!may_cache) file.bypass_cache();
        shard.hash = hub::hash_file(file, /*like=*/"", [this](int64_t) {
          if (stopping_) throw Interrupted();
        });
        if (stamp_of(shard.path) != shard.stamp) {
          throw Error("{} changed while it was in use", shard.path.string());
        }
        write_file(memory / shard.stamp, shard.hash);
      }
      text += " " + shard.hash;
    }
    return hub::sha256(text).substr(0, 32);
  };
  result_ = std::async(std::launch::async, find);
  if (std::ranges::count(shards, "", &Shard::hash) == 0) result_.wait();
}

std::optional<std::string> StateIdentity::wait(std::chrono::milliseconds patience) const {
  if (result_.wait_for(patience) != std::future_status::ready) return std::nullopt;
  return result_.get();
}

}  // namespace longskim
