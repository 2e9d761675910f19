// Ranks over MPI's collectives. MPI's errors keep their default handler, which ends the job.
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <optional>

#include "base/platform.h"
#include "cluster/mpi/watchdog.h"
#include "cluster/ranks.h"

namespace longskim::cluster {
namespace {

// An idle rank naps for a small part of the time that it has waited, which bounds what napping adds
// to a step.
constexpr std::chrono::milliseconds kBeforeFirstNap(2);
constexpr std::chrono::nanoseconds kLongestNap = std::chrono::milliseconds(10);
constexpr int kWaitPerNap = 64;

class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED)
      abort_job("this MPI has no MPI_THREAD_SERIALIZED. Use Open MPI.");
    MPI_Comm_rank(MPI_COMM_WORLD, &own_);
    MPI_Comm_size(MPI_COMM_WORLD, &count_);
    offsets_.resize(count_);
    meet();
    watchdog_.emplace(own_, hosts_, mpi_);
  }

  ~MpiRanks() override {
    watchdog_.reset();
    MPI_Finalize();
  }

  [[noreturn]] void abort(const std::string& message) override {
    mpi_.lock();
    abort_job(message);
  }

  int own() const override { return own_; }
  int count() const override { return count_; }
  std::string host(int rank) const override { return hosts_[rank]; }
  int sharing_memory() const override { return sharing_memory_; }
  int sharing_cores() const override { return sharing_cores_; }

  void scatter(std::span<int32_t> words, std::span<const int> sizes, Wait wait) override {
    complete(wait, [&](MPI_Request* request) {
      MPI_Iscatterv(words.data(), sizes.data(), offsets_of(sizes), MPI_INT32_T, own_piece(words),
                    static_cast<int>(words.size()), MPI_INT32_T, 0, MPI_COMM_WORLD, request);
    });
  }

  void gather(std::span<int32_t> words, std::span<const int> sizes, Wait wait) override {
    complete(wait, [&](MPI_Request* request) {
      MPI_Igatherv(own_piece(words), static_cast<int>(words.size()), MPI_INT32_T, words.data(),
                   sizes.data(), offsets_of(sizes), MPI_INT32_T, 0, MPI_COMM_WORLD, request);
    });
  }

 private:
  struct Seat {
    char host[MPI_MAX_PROCESSOR_NAME];
    platform::Processors cores;
  };

  void meet() {
    Seat own{};
    int length = 0;
    MPI_Get_processor_name(own.host, &length);
    own.cores = platform::allowed_processors();
    std::vector<Seat> seats(count_);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, seats.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    for (const Seat& seat : seats) {
      if (hosts_.emplace_back(seat.host) != own.host) continue;
      ++sharing_memory_;
      sharing_cores_ += (seat.cores & own.cores).any();
    }
    sharing_cores_ = std::max(sharing_cores_, 1);  // where the mask cannot be read
  }

  void* own_piece(std::span<int32_t> words) const {
    return own_ == 0 ? MPI_IN_PLACE : words.data();
  }

  const int* offsets_of(std::span<const int> sizes) {
    if (own_ == 0) std::exclusive_scan(sizes.begin(), sizes.end(), offsets_.begin(), 0);
    return offsets_.data();
  }

  // MPI's blocking calls would spin for as long as they wait, and lock the watchdog out.
  template <class Start>
  void complete(Wait wait, const Start& start) {
    const auto began = std::chrono::steady_clock::now();
    MPI_Request request = MPI_REQUEST_NULL;
    std::unique_lock lock(mpi_);
    start(&request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done; lock.lock()) {
      lock.unlock();
      const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - began;
      if (wait == Wait::kBusy || waited < kBeforeFirstNap) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min(waited / kWaitPerNap, kLongestNap));
      }
    }
  }

  int own_ = 0, count_ = 0;
  int sharing_memory_ = 0, sharing_cores_ = 0;
  std::vector<std::string> hosts_;
  std::vector<int> offsets_;
  std::mutex mpi_;
  std::optional<Watchdog> watchdog_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Ranks* longskim_join_ranks_1() { return new MpiRanks; }

}  // namespace longskim::cluster
