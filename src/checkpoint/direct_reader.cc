#include "checkpoint/direct_reader.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"

namespace longskim {
namespace {

constexpr int kReadsAtOnce = 16;
constexpr int64_t kMostPieceBytes = 8 << 20;  // few requests: a 4-bit matrix is one or two

// A read that is needed now waits behind these, since a disk cannot take them back.
constexpr int kReadsAheadAtOnce = 2;

std::array<int64_t, 2> value_and_scale_bytes(const StoredMatrix& matrix) {
  const int64_t values = storage_bytes(matrix.storage, matrix.rows * matrix.cols);
  return {values, stored_bytes(matrix) - values};
}

}  // namespace

StoredMatrix rows_of(const StoredMatrix& matrix, int64_t first, int64_t count) {
  StoredMatrix rows = matrix;
  rows.rows = matrix.storage == Storage::kFp8 ? first - first % matrix.block.rows : first;
  if (rows.scales) rows.scales += value_and_scale_bytes(rows)[1];
  rows.values += storage_bytes(matrix.storage, first * matrix.cols);
  rows.rows = count;
  return rows;
}

int64_t ReadRoom::bytes_for(const StoredMatrix& matrix) {
  int64_t room = 0;
  for (const int64_t bytes : value_and_scale_bytes(matrix)) {
    if (bytes > 0) room += round_up(bytes, kDiskBlockBytes) + kDiskBlockBytes;
  }
  return room;
}

void DirectReader::Queue::append(Fetch& fetch) {
  fetch.next_ = nullptr;
  (last ? last->next_ : first) = &fetch;
  last = &fetch;
}

bool DirectReader::Queue::remove(Fetch& fetch) {
  for (Fetch *before = nullptr, *each = first; each; before = each, each = each->next_) {
    if (each != &fetch) continue;
    (before ? before->next_ : first) = fetch.next_;
    if (last == &fetch) last = before;
    return true;
  }
  return false;
}

DirectReader::DirectReader(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {
  try {
    while (threads_.size() < kReadsAtOnce) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    throw BadInput("cannot start {} threads to read weights: {}", kReadsAtOnce, error.what());
  }
}

void DirectReader::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  ordered_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void DirectReader::start(Fetch& fetch, const StoredMatrix& mapped, std::byte* room,
                         Urgency urgency) {
  settle(fetch);
  fetch = {};
  fetch.copy_ = mapped;
  const std::array<int64_t, 2> sizes = value_and_scale_bytes(mapped);
  for (size_t part = 0; part < sizes.size() && sizes[part] > 0; ++part) {
    const uint8_t*& data = part == 0 ? fetch.copy_.values : fetch.copy_.scales;
    const WatchedFile& file = checkpoint_.file_holding(data);
    const int64_t offset = reinterpret_cast<const std::byte*>(data) - file.bytes().data();
    const int64_t before = offset % kDiskBlockBytes;
    const int64_t bytes = round_up(before + sizes[part], kDiskBlockBytes);
    const int64_t piece = ceil_div(bytes, ceil_div(bytes, kMostPieceBytes));
    fetch.extents_[part] = {&file, offset - before, round_up(piece, kDiskBlockBytes),
                            std::span(room, bytes)};
    data = reinterpret_cast<const uint8_t*>(room + before);
    room += bytes;
  }
  const std::lock_guard lock(mutex_);
  (urgency == Urgency::kNow ? now_ : ahead_).append(fetch);
  if (queue_to_serve()) ordered_.notify_one();
}

void DirectReader::hurry(Fetch& fetch) {
  const std::lock_guard lock(mutex_);
  if (!fetch.has_more() || !ahead_.remove(fetch)) return;
  now_.append(fetch);
  ordered_.notify_one();
}

bool DirectReader::has_ended(const Fetch& fetch) const {
  const std::lock_guard lock(mutex_);
  return !fetch.has_more() && fetch.running_ == 0;
}

const StoredMatrix& DirectReader::wait(Fetch& fetch) {
  hurry(fetch);
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return !fetch.has_more() && fetch.running_ == 0; });
  if (fetch.failure_) std::rethrow_exception(fetch.failure_);
  return fetch.copy_;
}

bool DirectReader::drop(Fetch& fetch) {
  if (!fetch.has_more()) return false;
  if (!now_.remove(fetch)) ahead_.remove(fetch);
  fetch.extents_ = {};
  return true;
}

bool DirectReader::give_up(Fetch& fetch) {
  const std::lock_guard lock(mutex_);
  return !drop(fetch) && !fetch.failure_;
}

void DirectReader::settle(Fetch& fetch) {
  std::unique_lock lock(mutex_);
  drop(fetch);
  ended_.wait(lock, [&] { return fetch.running_ == 0; });
}

DirectReader::Totals DirectReader::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

DirectReader::Queue* DirectReader::queue_to_serve() {
  if (now_.first) return &now_;
  return ahead_.first && running_ < kReadsAheadAtOnce ? &ahead_ : nullptr;
}

void DirectReader::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    ordered_.wait(lock, [this] { return is_stopping_ || queue_to_serve(); });
    if (is_stopping_) return;
    Queue& queue = *queue_to_serve();
    Fetch& fetch = *queue.first;
    Fetch::Extent& rest = fetch.extents_[fetch.extents_[0].target.empty() ? 1 : 0];
    Fetch::Extent piece = rest;
    piece.target = rest.target.first(std::min(rest.piece_bytes, std::ssize(rest.target)));
    rest.target = rest.target.subspan(piece.target.size());
    rest.offset += std::ssize(piece.target);
    if (!fetch.has_more()) queue.remove(fetch);
    ++fetch.running_;
    if (running_++ == 0) busy_.lap();
    if (queue_to_serve()) ordered_.notify_one();

    lock.unlock();
    std::exception_ptr failure;
    try {
      piece.file->read(piece.offset, piece.target);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    lock.lock();

    --running_;
    totals_.busy_seconds += busy_.lap();
    if (failure) {
      fetch.failure_ = std::move(failure);
      drop(fetch);
    } else {
      totals_.bytes += std::ssize(piece.target);
    }
    if (--fetch.running_ == 0 && !fetch.has_more()) ended_.notify_one();
  }
}

}  // namespace longskim
