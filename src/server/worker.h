// The meeting point of the connections' threads and the one thread that runs the model.
#pragma once

#include <condition_variable>

#include "engine/scheduler.h"
#include "server/metrics.h"

namespace longskim {

class Worker {
  struct Entry;

 public:
  // What has become of a request since it was last asked. The tokens and scores are only the new.
  struct News : Reply {
    StageTimes stages;  // of all the steps that ran meanwhile
  };

  // Destroying it cancels the request.
  class Ticket {
   public:
    // Throws ApiError if the queue is full, or the worker is stopping.
    Ticket(Worker& worker, Request request);
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    // Returns sooner if there are tokens, or the request has ended.
    News wait(std::chrono::milliseconds patience);

   private:
    Worker& worker_;
    const std::shared_ptr<Entry> entry_;
  };

  // `queue` requests may wait beyond those that run.
  Worker(Engine& engine, const SchedulerOptions& options, int64_t queue, Metrics& metrics);

  // Runs until an interrupt. Requests in progress then get `grace` seconds to end, and the cache is
  // stored.
  void run(double grace);

 private:
  struct Entry {
    Request request;
    std::shared_ptr<const Reply> reply;  // the worker's own; null until it is submitted
    size_t tokens_told = 0, scores_told = 0;
    Stopwatch since_token;
    News news;
    bool is_abandoned = false;
    std::condition_variable changed;
  };

  bool take_orders(bool cancel_all);
  void step(double grace, Stopwatch& stopping);
  void publish();
  void tell(Entry& entry, const StageTimes& stages);

  Engine& engine_;
  Scheduler scheduler_;
  const int64_t capacity_;
  Metrics& metrics_;

  std::mutex mutex_;
  std::condition_variable ordered_;
  std::list<std::shared_ptr<Entry>> entries_;
  bool is_stopping_ = false;
};

}  // namespace longskim
