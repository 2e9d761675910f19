// Which requests hold state and which wait for it. A request starts from what the cache has, and
// leaves there what it computes.
#pragma once

#include <list>

#include "engine/cache/spellings.h"
#include "engine/job.h"

namespace longskim {

struct SchedulerOptions {
  std::optional<int64_t> slots;  // requests that run at once; by default, the engine's sequences
  DiskOptions disk;
  std::optional<Tokenizer> tokenizer;  // for chat requests
};

class Roster {
 public:
  Roster(Engine& engine, const SchedulerOptions& options);

  // Throws BadInput for a prompt that the engine cannot take.
  std::shared_ptr<const Reply> add(Request request);
  void cancel(const Reply& reply);

  // Starts the waiting jobs that have a slot and memory.
  void admit();

  // Gives each running job the pages for so many more tokens. If memory runs out, the youngest go
  // back to waiting.
  void reserve(int64_t tokens);

  // After a step. `logits` follow the job's last fed token, and may be empty. The job may be gone
  // on return.
  void advance(Job& job, int64_t fed, std::span<const float> logits);

  // Before a step that may be abandoned, so that the steps before it need not be lost.
  void prepare_to_abandon(Job& job);

  // Both end a job whose step did not finish.
  void abandon(Job& job);
  void fail(Job& job, std::string_view error);

  std::list<Job>& running() { return running_; }  // oldest first
  int64_t waiting() const { return std::ssize(waiting_); }
  int64_t preemptions() const { return preemptions_; }
  DiskStore& disk() { return cache_.disk(); }

 private:
  using Reason = PrefixCache::Reason;

  // A prefix shorter than this is not worth a snapshot or a wait.
  static constexpr int64_t kLeastShared = 32;

  bool follows(Job& job, int64_t reusable, int64_t& shared);
  bool start(std::list<Job>::iterator job);
  void plan_marks(Job& job, int64_t shared) const;
  void keep(Job& job, int64_t position, Reason reason, std::span<const float> logits = {});
  void finish(Job& job, Finish why);

  Engine& engine_;
  const int64_t slots_;
  const bool has_carries_;
  const int64_t interval_;  // between snapshots along a sequence
  PrefixCache cache_;
  std::optional<Spellings> spellings_;
  std::list<Job> waiting_, running_;
  bool lacks_memory_ = false;  // until a running job ends
  int64_t jobs_ = 0;
  int64_t preemptions_ = 0;
};

}  // namespace longskim
