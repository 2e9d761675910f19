// Ends the job when a rank falls silent. A launcher notices a process that dies, but not a machine
// that freezes or is cut off, and MPI would wait for that one for ever.
#pragma once

#include <mpi.h>

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace longskim::cluster {

// Prints the message, and ends every rank. No other thread may be in a call of MPI.
[[noreturn]] void abort_job(const std::string& message);

// Rank 0 and each other rank send one another an empty message every second.
class Watchdog {
 public:
  // Every rank must make one, and destroy it. `mpi` is held during any call of MPI. Both arguments
  // must outlive this.
  Watchdog(int own, const std::vector<std::string>& hosts, std::mutex& mpi);
  ~Watchdog();

 private:
  struct Peer {
    int rank;
    std::chrono::milliseconds silence{0};
    bool has_left = false;
  };

  void watch();
  void tell_peers(int tag);
  void listen(Peer& peer, std::chrono::milliseconds passed);

  const std::vector<std::string>& hosts_;
  std::mutex& mpi_;
  MPI_Comm beats_ = MPI_COMM_NULL;
  std::vector<Peer> peers_;
  std::condition_variable told_to_leave_;
  bool leaving_ = false;
  std::thread thread_;
};

}  // namespace longskim::cluster
