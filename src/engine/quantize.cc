#include "engine/quantize.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/interrupt.h"
#include "base/together.h"
#include "checkpoint/direct_reader.h"
#include "engine/survey.h"

namespace longskim {
namespace {

constexpr int64_t kBytesQuantizedAtOnce = 2 << 20;
constexpr int kMostQuantizingThreads = 16;  // their rooms fit in the program's allowance

struct RowsToQuantize {
  const uint8_t* bf16;  // where the file is mapped
  int64_t rows, cols;
  uint8_t* codes;
  uint8_t* scales;
};

int64_t scale_bytes_of_row(int64_t cols) { return 4 * ceil_div(cols, kInt8Block); }

void read_and_quantize(const RowsToQuantize& job, const Checkpoint& checkpoint, std::byte* room) {
  const WatchedFile& file = checkpoint.file_holding(job.bf16);
  const int64_t offset = reinterpret_cast<const std::byte*>(job.bf16) - file.bytes().data();
  const int64_t before = offset % kDiskBlockBytes;
  file.read(offset - before,
            std::span(room, round_up(before + 2 * job.rows * job.cols, kDiskBlockBytes)));
  for (int64_t row = 0; row < job.rows; ++row) {
    quantize_row(reinterpret_cast<const uint8_t*>(room) + before + 2 * row * job.cols, job.cols,
                 job.codes + row * job.cols, job.scales + row * scale_bytes_of_row(job.cols));
  }
}

}  // namespace

std::vector<StoredMatrix> described_in_int8(const Model& model,
                                            std::span<const StoredMatrix> stored) {
  std::vector<StoredMatrix> described(stored.begin(), stored.end());
  const auto convert = [&](int32_t id) {
    StoredMatrix& matrix = described[id];
    if (matrix.storage != Storage::kBf16 || model.tensors().entries[id].is_of_indexer()) return;
    matrix.storage = Storage::kInt8;
    matrix.scale_storage = Storage::kF32;
    matrix.block = {1, kInt8Block};
  };
  for (const std::vector<Op>& ops : {ops_of_step(model, 1, 1), ops_of_draft(model)}) {
    for (const Op& op : ops) {
      if (const auto* product = std::get_if<ops::Matmul>(&op); product && !product->keep_float32) {
        convert(product->weight.id);
      } else if (const auto* experts = std::get_if<ops::ExpertMatmul>(&op)) {
        for (int32_t i = 0; i < experts->weights.count; ++i) convert(experts->weights.first.id + i);
      }
    }
  }
  return described;
}

// The loops have a fixed length and no branch, so that the compiler vectorises them.
void quantize_row(const uint8_t* bf16, int64_t cols, uint8_t* codes, uint8_t* scales) {
  constexpr float kRounder = 0x1.8p23F;  // a sum with it holds a whole number in its low bits
  for (int64_t first = 0; first < cols; first += kInt8Block, scales += 4) {
    const int64_t count = std::min(kInt8Block, cols - first);
    std::array<uint16_t, kInt8Block> block{};
    std::memcpy(block.data(), bf16 + 2 * first, 2 * count);
    int16_t largest = 0;
    for (const uint16_t bits : block) largest = std::max<int16_t>(largest, bits & 0x7FFF);
    const float scale = from_bf16(largest) / 127;
    const float inverse = scale > 0x1p-126F ? 1 / scale : 0;
    std::array<uint8_t, kInt8Block> rounded;
    for (int64_t i = 0; i < kInt8Block; ++i) {
      rounded[i] = std::bit_cast<uint32_t>(from_bf16(block[i]) * inverse + kRounder);
    }
    std::memcpy(codes + first, rounded.data(), count);
    store_unaligned(scales, scale);
  }
}

Int8Copies::Int8Copies(std::span<StoredMatrix> stored, const Checkpoint& checkpoint, int threads) {
  const auto is_wanted = [](const StoredMatrix& matrix) {
    return matrix.storage == Storage::kInt8 && matrix.values;
  };
  const auto room_for = [](const StoredMatrix& matrix) {
    return round_up(stored_bytes(matrix), Buffer::kAlignment);
  };
  int64_t bytes = 0;
  for (const StoredMatrix& matrix : stored) bytes += is_wanted(matrix) ? room_for(matrix) : 0;
  if (bytes == 0) return;
  copies_ = Buffer(uncharged_, bytes, "int8 weights");

  std::vector<RowsToQuantize> jobs;
  int64_t most_read = 0, all_read = 0;
  for (uint8_t* codes = copies_.data(); StoredMatrix & matrix : stored) {
    if (!is_wanted(matrix)) continue;
    const int64_t cols = matrix.cols;
    uint8_t* scales = codes + matrix.rows * cols;
    const int64_t rows = ceil_div(kBytesQuantizedAtOnce, 2 * cols);
    for (int64_t row = 0; row < matrix.rows; row += rows) {
      jobs.push_back({matrix.values + 2 * row * cols, std::min(rows, matrix.rows - row), cols,
                      codes + row * cols, scales + row * scale_bytes_of_row(cols)});
    }
    most_read = std::max(most_read, 2 * std::min(rows, matrix.rows) * cols);
    all_read += 2 * matrix.rows * cols;
    matrix.values = codes;
    matrix.scales = scales;
    codes += room_for(matrix);
  }

  // Twice the threads, so that half can wait for the disk.
  const int readers = std::min(2 * threads, kMostQuantizingThreads);
  SharedProgress progress(true, "Quantising weights", ProgressBar::Unit::kBytes, all_read, 0);
  std::atomic<size_t> next = 0;
  run_together(readers, readers, [&](size_t /*reader*/, const std::stop_token& stop) {
    const ReadRoom room(uncharged_, most_read + 2 * kDiskBlockBytes, "reading weights");
    for (size_t i = next++; i < jobs.size() && !stop.stop_requested(); i = next++) {
      throw_if_interrupted();
      read_and_quantize(jobs[i], checkpoint, room.at(0));
      progress.advance(2 * jobs[i].rows * jobs[i].cols);
    }
  });
}

}  // namespace longskim
