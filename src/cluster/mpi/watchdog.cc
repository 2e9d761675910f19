#include "cluster/mpi/watchdog.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

namespace longskim::cluster {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kBetweenBeats(1000);
constexpr milliseconds kBetweenLooksWhenLeaving(2);
// A beat may queue behind a layer's rows, which take seconds on a slow network.
constexpr std::chrono::seconds kMostSilence(20);

constexpr int kBeatTag = 0;
constexpr int kFarewellTag = 1;

}  // namespace

Watchdog::Watchdog(int own, const std::vector<std::string>& hosts, std::mutex& mpi)
    : hosts_(hosts), mpi_(mpi) {
  MPI_Comm_dup(MPI_COMM_WORLD, &beats_);
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    if ((own == 0) != (rank == 0)) peers_.push_back({rank});
  }
  // Signals are for the threads whose blocking calls they should cut short.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this] { watch(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mpi_);
    leaving_ = true;
  }
  told_to_leave_.notify_one();
  thread_.join();
  MPI_Comm_free(&beats_);
}

// Silence is counted in rounds, not by the clock, so a job that is suspended as a whole goes on.
void Watchdog::watch() {
  std::unique_lock lock(mpi_);
  while (!told_to_leave_.wait_for(lock, kBetweenBeats, [this] { return leaving_; })) {
    tell_peers(kBeatTag);
    for (Peer& peer : peers_) listen(peer, kBetweenBeats);
  }
  tell_peers(kFarewellTag);
  while (!std::ranges::all_of(peers_, &Peer::has_left)) {
    std::this_thread::sleep_for(kBetweenLooksWhenLeaving);
    for (Peer& peer : peers_) listen(peer, kBetweenLooksWhenLeaving);
  }
}

void Watchdog::tell_peers(int tag) {
  for (const Peer& peer : peers_) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, peer.rank, tag, beats_, &request);
    MPI_Request_free(&request);
  }
}

void Watchdog::listen(Peer& peer, milliseconds passed) {
  peer.silence += passed;
  // A probe that finds nothing makes progress, so the one after it may find something.
  for (int misses = 0; misses < 2 && !peer.has_left;) {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(peer.rank, MPI_ANY_TAG, beats_, &found, &status);
    if (!found) {
      ++misses;
      continue;
    }
    MPI_Recv(nullptr, 0, MPI_BYTE, peer.rank, status.MPI_TAG, beats_, MPI_STATUS_IGNORE);
    peer.silence = {};
    peer.has_left = status.MPI_TAG == kFarewellTag;
  }
  if (peer.has_left || peer.silence < kMostSilence) return;
  abort_job("lost rank " + std::to_string(peer.rank) + " on " + hosts_[peer.rank] +
            ", which has been silent for " + std::to_string(kMostSilence.count()) +
            " s. Start the job again: conversations resume from the disk cache.");
}

void abort_job(const std::string& message) {
  std::fprintf(stderr, "longskim: %s\n", message.c_str());
  alarm(5);  // ends this process should the launcher be out of reach too
  MPI_Abort(MPI_COMM_WORLD, 1);
  _exit(1);
}

}  // namespace longskim::cluster
