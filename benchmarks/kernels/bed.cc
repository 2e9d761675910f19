#include "bed.h"

#include <algorithm>

namespace longskim {

Address Bed::memory(int64_t bytes) {
  return allocations_.emplace_back(backend_->allocate(bytes, "a benchmark"))->address();
}

const uint8_t* Bed::keep(std::span<const std::byte> bytes) {
  const Buffer& copy = kept_.emplace_back(budget_, std::ssize(bytes), "a benchmark");
  std::ranges::copy(bytes, copy.data<std::byte>());
  return copy.data();
}

Tensor Bed::blank(int64_t rows, int64_t cols, Element element) {
  Tensor tensor = Tensor::dense(Address::kNull, element, rows, cols);
  tensor.address = memory(rows * tensor.pitch);
  return tensor;
}

Tensor Bed::random(int64_t rows, int64_t cols, const std::function<float(Random&)>& draw) {
  constexpr int64_t kPeriod = 4'194'301;  // a prime, so that rows start all over it
  const int64_t count = rows * cols;
  std::vector<float> values(std::min(count, kPeriod));
  for (float& value : values) value = draw(random_);
  const Tensor all = blank(1, count);
  backend_->upload(all.address, std::as_bytes(std::span(values)));
  for (int64_t done = kPeriod; done < count; done *= 2) {
    const int64_t more = std::min(done, count - done);
    backend_->submit(ops::Copy{all.columns(0, more), all.columns(done, more)});
  }
  return all.reshaped(cols);
}

Batch Bed::batch(const ChunkInfo& chunk) {
  return {tensor(std::vector{chunk}, sizeof chunk, Element::kByte),
          tensor(std::vector<int32_t>(chunk.rows), 1, Element::kI32)};
}

Address Bed::random_log(Log log, int64_t rows) {
  const int64_t page_bytes = round_up(
      log.offset + log.heads * log.rows_per_page * encoded_bytes(log.format), Buffer::kAlignment);
  std::vector<Address> pages(ceil_div(rows, log.rows_per_page));
  const Address first = memory(std::ssize(pages) * page_bytes);
  for (int64_t page = 0; page < std::ssize(pages); ++page) pages[page] = first + page * page_bytes;
  const Address table = tensor(pages, sizeof first, Element::kByte).address;
  log.stride = 1;
  backend_->submit(ops::Append{batch({.rows = rows, .page_table = table}),
                               random(rows, log.heads * log.format.width), log});
  return table;
}

void Bed::time(benchmark::State& state, const std::vector<Op>& ops) {
  for (const Op& op : ops) backend_->reserve_workspace(backend_->workspace_bytes(op));
  size_t submitted = 0;
  const auto round = [&] {
    const Stopwatch watch;
    const size_t first = submitted;
    while (submitted - first < ops.size() &&
           (submitted == first || watch.seconds() < kRounds.most_seconds)) {
      backend_->submit(ops[submitted++ % ops.size()]);
    }
    backend_->wait();
    return watch.seconds() / (submitted - first);
  };
  for (int warm_up = 0; warm_up < kRounds.warm_up; ++warm_up) round();
  const size_t warm_ups = submitted;
  backend_->take_stage_times();
  while (state.KeepRunning()) state.SetIterationTime(round());

  const StageTimes stages = backend_->take_stage_times();
  for (size_t i = 0; i < kStageNames.size(); ++i) {
    if (stages.seconds[i] == 0) continue;
    state.counters[std::string(kStageNames[i])] = stages.seconds[i] / (submitted - warm_ups);
  }
}

void timed_by_bed(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(kRounds.timed)->Unit(benchmark::kMicrosecond);
}

}  // namespace longskim
