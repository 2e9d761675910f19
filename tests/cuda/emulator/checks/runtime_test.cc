#include "cuda/emulator/checks/emulated.h"

namespace longskim::cuda {
namespace {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event recorded_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  check(cudaEventRecord(event, stream), "recording an event");
  return Event(event);
}

TEST_F(Emulator, AStreamRunsOnlyAsFarAsItIsAwaited) {
  int last = 0;
  start(stream_, [&] { last = 1; });
  const Event event = recorded_event(stream_);
  start(stream_, [&] { last = 2; });
  EXPECT_EQ(last, 0);
  must(cudaEventSynchronize(event.get()));
  EXPECT_EQ(last, 1);
  must(cudaStreamSynchronize(stream_));
  EXPECT_EQ(last, 2);
}

TEST_F(Emulator, CatchesAMissingEventBetweenStreams) {
  for (const bool waits : {true, false}) {
    const cudaStream_t producer = new_stream();
    int value = 0;
    start(producer, [&] { value = 1; });
    if (waits) must(cudaStreamWaitEvent(stream_, recorded_event(producer).get()));
    EXPECT_EQ(failures([&] { return value == 1; }) == 0, waits);
    must(cudaStreamSynchronize(producer));
  }
}

TEST_F(Emulator, CatchesABufferThatIsFilledAgainTooSoon) {
  for (const bool waits : {true, false}) {
    const cudaStream_t producer = new_stream();
    int buffer = 0;
    int wrong = 0;
    for (int round = 0; round < 32; ++round) {
      if (waits) must(cudaStreamWaitEvent(producer, recorded_event(stream_).get()));
      start(producer, [&, round] { buffer = round; });
      must(cudaStreamWaitEvent(stream_, recorded_event(producer).get()));
      start(stream_, [&, round] { wrong += buffer != round; });
    }
    must(cudaStreamSynchronize(stream_));
    EXPECT_EQ(wrong == 0, waits);
  }
}

TEST_F(Emulator, OnlyCopiesOfPinnedMemoryAreLeftForLater) {
  uint32_t* word = device_words(1);
  for (const bool pinned : {false, true}) {
    uint32_t pageable[2];
    uint32_t* host = pageable;
    if (pinned) must(cudaHostAlloc(reinterpret_cast<void**>(&host), 8, cudaHostAllocPortable));
    host[0] = 1;
    host[1] = 0;
    must(cudaMemcpyAsync(word, &host[0], 4, cudaMemcpyDefault, stream_));
    host[0] = 2;
    must(cudaMemcpyAsync(&host[1], word, 4, cudaMemcpyDefault, stream_));
    EXPECT_EQ(host[1], pinned ? 0 : 1);
    must(cudaStreamSynchronize(stream_));
    EXPECT_EQ(host[1], pinned ? 2 : 1);
    if (pinned) must(cudaFreeHost(host));
  }
}

TEST_F(Emulator, AGraphRunsWhenItIsLaunched) {
  int runs = 0;
  must(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  start(stream_, [&] { runs += threadIdx.x == 0; });
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  must(cudaStreamEndCapture(stream_, &graph));
  must(cudaGraphInstantiate(&ready, graph));
  must(cudaGraphDestroy(graph));
  for (int i = 0; i < 3; ++i) must(cudaGraphLaunch(ready, stream_));
  must(cudaGraphExecDestroy(ready));
  must(cudaStreamSynchronize(stream_));
  EXPECT_EQ(runs, 3);
}

TEST_F(Emulator, RefusesWhatADeviceCannotDo) {
  size_t free = 0, total = 0;
  uint32_t* words = device_words(2);
  must(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(total - free, 8);
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, free + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMemsetAsync(words + 1, 0, 5, stream_), cudaErrorInvalidValue);

  using Large = std::byte[kSharedLimit + 1];
  EXPECT_NO_THROW(start<Large>(stream_, [] {}));
  must(cudaSetDevice(1));
  EXPECT_ANY_THROW(start<Large>(new_stream(), [] {}));
  EXPECT_ANY_THROW(start(stream_, [] {})) << "the stream is of device 0";
}

}  // namespace
}  // namespace longskim::cuda
