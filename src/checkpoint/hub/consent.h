// What must hold for a download to go ahead.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>

namespace longskim::hub {

// Throws BadInput unless the disk that holds `folder` has room for `bytes` more.
void require_free_space(const std::filesystem::path& folder, int64_t bytes);

// The user's leave to download more than 20 GB.
class Consent {
 public:
  explicit Consent(bool is_given) : is_given_(is_given) {}

  // Asks on the terminal if need be. Throws BadInput if the answer is no, or nobody can be asked.
  void require(int64_t bytes);

  // For files of unknown size, as they arrive on any thread. Throws BadInput once leave is needed.
  void count_unannounced(int64_t bytes);

 private:
  bool is_given_;
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace longskim::hub
