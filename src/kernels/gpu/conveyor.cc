#include "kernels/gpu/conveyor.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/access.h"

namespace longskim::gpu {
namespace {

constexpr int64_t kMostBufferBytes = 16 << 20;
constexpr int64_t kBytesPerItem = 256 << 10;

int64_t value_bytes(const StoredMatrix& matrix) {
  return storage_bytes(matrix.storage, matrix.rows * matrix.cols);
}

int64_t scale_bytes(const StoredMatrix& matrix) {
  return stored_bytes(matrix) - value_bytes(matrix);
}

int64_t scale_offset(const StoredMatrix& matrix) {
  return round_up(value_bytes(matrix), kAlignment);
}

}  // namespace

int64_t placed_bytes(const StoredMatrix& stored, WeightUse use) {
  return round_up(use == WeightUse::kMatrix ? scale_offset(stored) + scale_bytes(stored)
                                            : 4 * stored.rows * stored.cols,
                  kAlignment);
}

StoredMatrix placed_at(Address start, const StoredMatrix& stored) {
  StoredMatrix placed = stored;
  placed.values = access::pointer(start);
  if (stored.scales) placed.scales = placed.values + scale_offset(stored);
  return placed;
}

StoredMatrix absent(const StoredMatrix& stored) {
  StoredMatrix shape = stored;
  shape.values = shape.scales = nullptr;
  return shape;
}

Conveyor::Conveyor(GpuBackend& gpu, ThreadPool& threads, int64_t model_bytes)
    : device_(gpu.device()),
      threads_(threads),
      buffer_bytes_(std::min(kMostBufferBytes, round_up(ceil_div(model_bytes, 256), kAlignment))),
      buffers_(gpu.memory(/*pinned=*/true).allocate(kBuffers * buffer_bytes_, "copies to a GPU")) {
  for (auto& event : emptied_) event = device_.make_event(/*timed=*/false);
}

void Conveyor::gather(int64_t begin, int64_t end, uint8_t* out) const {
  auto piece = std::ranges::upper_bound(pieces_, begin, {}, &Piece::end);
  for (; piece != pieces_.end() && piece->begin < end; ++piece) {
    const int64_t first = std::max(begin, piece->begin);
    std::memcpy(out + (first - begin), piece->source + (first - piece->begin),
                std::min(end, piece->end) - first);
  }
}

void Conveyor::send(std::span<const StoredMatrix> matrices, Address target) {
  pieces_.clear();
  int64_t total = 0;
  for (const StoredMatrix& matrix : matrices) {
    pieces_.push_back({matrix.values, total, total + value_bytes(matrix)});
    const int64_t scales = total + scale_offset(matrix);
    if (matrix.scales) pieces_.push_back({matrix.scales, scales, scales + scale_bytes(matrix)});
    total += placed_bytes(matrix, WeightUse::kMatrix);
  }

  for (int64_t sent = 0; sent < total; sent += buffer_bytes_) {
    latest_ = (latest_ + 1) % kBuffers;
    const Address buffer = buffers_->address() + latest_ * buffer_bytes_;
    const int64_t bytes = std::min(buffer_bytes_, total - sent);
    emptied_[latest_]->wait();
    threads_.for_each(ceil_div(bytes, kBytesPerItem), [&](int64_t item, int /*thread*/) {
      const int64_t first = item * kBytesPerItem;
      gather(sent + first, sent + std::min(first + kBytesPerItem, bytes),
             access::pointer(buffer + first));
    });
    device_.copy(target + sent, buffer, bytes, Lane::kWeights);
    device_.record(*emptied_[latest_], Lane::kWeights);
  }
}

StoredMatrix Conveyor::send_one(const StoredMatrix& stored, WeightUse use, Address target) {
  StoredMatrix sent = stored;
  std::vector<float> widened;
  if (use != WeightUse::kMatrix) {
    widened.resize(stored.rows * stored.cols);
    widen_vector(stored, use, widened.data());
    sent = {Storage::kF32, 1, std::ssize(widened), reinterpret_cast<uint8_t*>(widened.data())};
  }
  send({&sent, 1}, target);
  return placed_at(target, sent);
}

void Conveyor::hold_ops_until_arrival() { device_.await(*emptied_[latest_], Lane::kOps); }

}  // namespace longskim::gpu
