// The processes of one MPI job. Rank 0 runs the command, and the others run experts for it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace longskim::cluster {

// Every rank must make the same calls in the same order. None of them fails: if a rank is lost, the
// whole job ends with a message.
class Ranks {
 public:
  enum class Wait {
    kBusy,  // within a step. MPI moves bytes only while it is being polled
    kIdle,  // for as long as it takes, mostly asleep
  };

  // Returns once every rank has come this far.
  virtual ~Ranks() = default;

  // Prints the message, and ends the whole job. For a rank that cannot go on.
  [[noreturn]] virtual void abort(const std::string& message) = 0;

  virtual int own() const = 0;
  virtual int count() const = 0;
  virtual std::string host(int rank) const = 0;

  // The ranks on this machine, and those of them that may run on a core of ours. Both count us.
  virtual int sharing_memory() const = 0;
  virtual int sharing_cores() const = 0;

  // On rank 0, `words` holds a piece for each rank in turn, `sizes` words long; its own is empty.
  // Elsewhere `words` is that rank's piece, and `sizes` is not read.
  virtual void scatter(std::span<int32_t> words, std::span<const int> sizes, Wait wait) = 0;
  virtual void gather(std::span<int32_t> words, std::span<const int> sizes, Wait wait) = 0;
};

// The MPI module's one export is a function of this name that returns a new Ranks.
inline constexpr const char* kJoinEntryPoint = "longskim_join_ranks_1";

// Null, with no MPI library loaded, unless a launcher started this process as one of several.
// Throws BadInput if it did, and the module or its library is missing.
std::unique_ptr<Ranks> join_ranks();

}  // namespace longskim::cluster
