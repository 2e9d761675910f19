// The memory budget that every large allocation draws on: one for the host, and one for each GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>

namespace longskim {

class Budget {
 public:
  // Bytes held against a budget until this is destroyed. The budget must outlive it.
  class Claim {
   public:
    Claim() = default;
    int64_t bytes() const { return budget_.get_deleter().bytes; }

   private:
    friend class Budget;
    struct Release {
      int64_t bytes;
      void operator()(Budget* budget) const;
    };

    Claim(Budget* budget, int64_t bytes) : budget_(budget, Release{bytes}) {}

    std::unique_ptr<Budget, Release> budget_;
  };

  // `flag` is the one that sets the limit.
  explicit Budget(int64_t limit, const char* flag = "--memory") : limit_(limit), flag_(flag) {}

  // Throws OutOfMemory, naming `purpose` and the shortfall, if the bytes are not there.
  Claim claim(int64_t bytes, std::string_view purpose);

  int64_t limit() const { return limit_; }
  int64_t used() const;
  int64_t available() const { return limit_ - used(); }
  int64_t peak() const;
  void reset_peak();

 private:
  const int64_t limit_;
  const char* flag_;
  mutable std::mutex mutex_;
  int64_t used_ = 0;
  int64_t peak_ = 0;
};

// Uninitialised host memory, aligned for any vector and charged to a budget.
class Buffer {
 public:
  static constexpr int64_t kAlignment = 64;

  Buffer() = default;
  Buffer(Budget& budget, int64_t bytes, std::string_view purpose);

  template <class T = uint8_t>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  int64_t bytes() const { return claim_.bytes(); }

 private:
  struct Free {
    void operator()(void* memory) const;
  };

  Budget::Claim claim_;
  std::unique_ptr<void, Free> memory_;
};

}  // namespace longskim
