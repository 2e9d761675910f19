#include "kernels/logs_in_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "base/arithmetic.h"
#include "base/platform.h"
#include "base/units.h"
#include "kernels/host.h"

namespace longskim {
namespace {

int64_t system_page_bytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

// An op reads at most all of one log, or copies a page.
int64_t most_for_one_op(const LogsInFile::Size& size) {
  const int64_t edges = 2 * system_page_bytes();
  return std::max(size.pages * (size.largest_log_bytes + edges), 2 * (size.page_bytes + edges));
}

int64_t kept_between_ops(const LogsInFile::Size& size) { return most_for_one_op(size) / 2; }

std::filesystem::path new_file_in(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  return folder / fmt::format("latents-{}", getpid());
}

std::byte* map_for_writing(const File& file, int64_t bytes) {
  unlink(file.path().c_str());
  if (!platform::reserve_space(file.descriptor(), bytes)) {
    file.fail(fmt::format("set aside {} for", format_bytes(bytes)));
  }
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) file.fail("map");
  WatchedFile::expect_scattered_reads({static_cast<std::byte*>(start), static_cast<size_t>(bytes)});
  return static_cast<std::byte*>(start);
}

}  // namespace

class LogsInFile::Page final : public Allocation {
 public:
  Page(LogsInFile& owner, int64_t number) : owner_(owner), number_(number) {}
  ~Page() override {
    const std::lock_guard lock(owner_.mutex_);
    owner_.free_pages_.push_back(number_);
  }

  Address address() const override {
    return static_cast<Address>(reinterpret_cast<uintptr_t>(owner_.mapping_.get())) +
           number_ * owner_.size_.page_bytes;
  }

 private:
  LogsInFile& owner_;
  const int64_t number_;
};

int64_t LogsInFile::Size::cached_bytes() const {
  return most_for_one_op(*this) + kept_between_ops(*this);
}

void LogsInFile::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

LogsInFile::LogsInFile(Backend& next, const std::filesystem::path& folder, const Size& size,
                       Budget& budget)
    : ForwardingBackend(next),
      size_(size),
      cached_(budget.claim(size.cached_bytes(), "the latents in use")),
      file_(new_file_in(folder), O_RDWR | O_CREAT | O_EXCL, 0600),
      mapping_(map_for_writing(file_, size.pages * size.page_bytes),
               Unmap{static_cast<size_t>(size.pages * size.page_bytes)}),
      guard_({mapping_.get(), mapping_.get_deleter().bytes}),
      is_cached_(ceil_div(size.pages * size.page_bytes, system_page_bytes())) {
  for (int64_t page = size.pages - 1; page >= 0; --page) free_pages_.push_back(page);
}

std::unique_ptr<Allocation> LogsInFile::allocate_at(Place place, int64_t bytes,
                                                    std::string_view purpose) {
  if (place != kPlace) return allocate(bytes, purpose);
  LONGSKIM_CHECK(bytes == size_.page_bytes);
  const std::lock_guard lock(mutex_);
  if (free_pages_.empty()) throw OutOfMemory("the file of latents is full. Raise --context.");
  auto page = std::make_unique<Page>(*this, free_pages_.back());
  free_pages_.pop_back();
  return page;
}

bool LogsInFile::holds(const void* data) const {
  return reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(mapping_.get()) <
         mapping_.get_deleter().bytes;
}

void LogsInFile::expect(const void* data, int64_t bytes) {
  if (!holds(data)) return;
  const int64_t block = system_page_bytes();
  const int64_t offset = static_cast<const std::byte*>(data) - mapping_.get();
  const int64_t end = ceil_div(offset + bytes, block);
  const int64_t before = cached_blocks_;
  for (int64_t i = offset / block; i < end; ++i) {
    cached_blocks_ += !is_cached_[i];
    is_cached_[i] = true;
  }
  if (cached_blocks_ == before) return;
  const int64_t start = offset - offset % block;
  platform::read_ahead(file_.descriptor(), start, end * block - start);
}

void LogsInFile::expect_rows(const ops::Attend& op) {
  if (!op.selection) return;
  LONGSKIM_CHECK(op.values == op.keys && op.keys.heads == 1);
  for (int64_t row = 0; row < op.selection.rows; ++row) {
    const host::Token token(op.batch, row);
    for (const int32_t index : host::selected_rows(op.selection, row)) {
      expect(host::log_row(op.keys, token.chunk, 0, index), encoded_bytes(op.keys.format));
    }
  }
}

void LogsInFile::expect_rows(const ops::Append& op) {
  for (int64_t row = 0; row < op.x.rows; ++row) {
    const host::Token token(op.batch, row);
    expect(host::log_row(op.log, token.chunk, 0, token.position / op.log.stride),
           encoded_bytes(op.log.format));
  }
}

void LogsInFile::after_use() {
  if (cached_blocks_ * system_page_bytes() > kept_between_ops(size_)) {
    const Stopwatch watch;
    platform::advise({mapping_.get(), mapping_.get_deleter().bytes}, platform::PageUse::kFinished);
    has_lost_writes_ |= !platform::write_through(file_.descriptor());
    platform::drop_cached_pages(file_.descriptor());
    is_cached_.assign(is_cached_.size(), false);
    cached_blocks_ = 0;
    seconds_ += watch.seconds();
  }
  if (has_lost_writes_ || guard_.has_failed()) {
    throw BadInput("cannot read or write {}. Check the disk of --latents-dir, and start again.",
                   file_.path().string());
  }
}

void LogsInFile::submit(const Op& op) {
  const Stopwatch watch;
  if (const auto* attend = std::get_if<ops::Attend>(&op)) {
    expect_rows(*attend);
  } else if (const auto* append = std::get_if<ops::Append>(&op)) {
    expect_rows(*append);
  } else if (const auto* copy = std::get_if<ops::Copy>(&op)) {
    for (const Tensor& page : {copy->x, copy->out})
      expect(host::pointer(page.address), page.row_bytes());
  } else {
    return next_.submit(op);
  }
  seconds_ += watch.seconds();
  next_.submit(op);
  after_use();
}

void LogsInFile::download(Address source, std::span<std::byte> bytes) {
  expect(host::pointer(source), std::ssize(bytes));
  next_.download(source, bytes);
  after_use();
}

void LogsInFile::upload(Address target, std::span<const std::byte> bytes) {
  expect(host::pointer(target), std::ssize(bytes));
  next_.upload(target, bytes);
  after_use();
}

StageTimes LogsInFile::take_stage_times() {
  StageTimes times = next_.take_stage_times();
  times[Stage::kGather] += std::exchange(seconds_, 0);
  return times;
}

}  // namespace longskim
