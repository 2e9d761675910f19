#include "engine/cache/disk_store.h"

#include <cstring>

#include "base/console.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "checkpoint/hub/digest.h"
#include "checkpoint/hub/settings.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Extents = std::vector<StateBlock::Extent>;

constexpr int64_t kPieceBytes = 4 << 20;

// Enough reads at once to keep a disk busy. They also share the work of touching new memory, which
// takes longer than the reading.
constexpr int64_t kMostReaders = 8;
constexpr int64_t kLeastPagesPerReader = 8;

int64_t total_bytes(const Extents& extents) {
  int64_t bytes = 0;
  for (const StateBlock::Extent& extent : extents) bytes += extent.bytes;
  return bytes;
}

void scatter(Backend& backend, const Extents& extents, std::span<const std::byte> bytes) {
  for (const StateBlock::Extent& extent : extents) {
    backend.upload(extent.address, bytes.first(extent.bytes));
    bytes = bytes.subspan(extent.bytes);
  }
}

std::string gather_piece(Backend& backend, const Extents& extents, int64_t skip) {
  std::string piece(std::min(kPieceBytes, total_bytes(extents) - skip), 0);
  std::span<std::byte> room = std::as_writable_bytes(std::span(piece));
  for (const StateBlock::Extent& extent : extents) {
    const int64_t bytes = std::clamp<int64_t>(extent.bytes - skip, 0, std::ssize(room));
    if (bytes > 0) backend.download(extent.address + skip, room.first(bytes));
    room = room.subspan(bytes);
    skip = std::max<int64_t>(skip - extent.bytes, 0);
  }
  return piece;
}

}  // namespace

DiskOptions DiskOptions::in(const std::optional<std::string>& folder, int64_t bytes) {
  if (bytes == 0) return {};
  return {folder ? fs::path(*folder) : hub::user_caches() / "longskim", bytes};
}

DiskStore::DiskStore(Engine& engine, const DiskOptions& options)
    : engine_(engine), options_(options) {
  if (options.bytes == 0) return;
  // Such as 32 for 32G, which would only push out what other models have stored.
  if (options.bytes < engine.model().state().sequence_bytes(1)) {
    notice(fmt::format("--cache-size is {}, too little for any state, so none is stored.",
                       format_bytes(options.bytes)));
    return;
  }
  try {
    create_directories(options.root());
    permissions(options.root(), fs::perms::owner_all);
    create_directories(options.hashes());
    create_directories(options.labels());
    create_directories(options.settings());
    identity_.emplace(engine, options.hashes());
  } catch (const std::exception& error) {
    turn_off(error);
  }
  open(0ms);
}

void DiskStore::turn_off(const std::exception& cause) {
  notice(fmt::format("prompts are cached in memory only: {}. --cache-dir names another folder.",
                     cause.what()));
  identity_.reset();
  entries_.clear();
  small_files_.clear();
}

void DiskStore::open(std::chrono::milliseconds patience) try {
  if (files_ || !identity_) return;
  const std::optional<std::string> identity = identity_->wait(patience);
  if (!identity) return;
  const std::string model = fs::absolute(engine_.checkpoint().folder());
  const fs::path note = options_.hashes() / hub::sha256(model);
  const bool is_new = !exists(options_.state() / *identity);
  model_changed_ = is_new && exists(note);
  if (is_new) write_file(note, "");
  if (!exists(options_.labels() / *identity)) write_file(options_.labels() / *identity, model);
  if (!exists(options_.settings() / *identity))
    write_file(options_.settings() / *identity, name_settings(engine_));
  files_.emplace(options_.state() / *identity, options_.bytes);
} catch (const std::exception& error) {
  turn_off(error);
}

CacheFiles* DiskStore::files() {
  open(0ms);
  return files_ ? &*files_ : nullptr;
}

std::string DiskStore::excuse() {
  if (files() && model_changed_)
    return "the weights or settings changed since state was last stored";
  return identity_ && !files_ ? "the weights are new or changed, and are still being hashed" : "";
}

std::shared_ptr<StateBlock> DiskStore::new_block(StateBlock::Kind kind, const WithRoom& with_room) {
  std::shared_ptr<StateBlock> block;
  with_room([&] {
    block = std::make_shared<StateBlock>(engine_.route().state, engine_.backend(), kind);
  });
  return block;
}

// Ascending. A partial snapshot counts only if the prompt would make it whole.
std::vector<int64_t> DiskStore::stored_positions(const PrefixNames& prompt) const {
  const Model& model = engine_.model();
  return files_->with_names([&](const auto& names) {
    auto positions = prompt.positions_in(names, model.state().carry_bytes() > 0 ? ".end" : ".page");
    if (model.tail() == 0) return positions;
    for (const int64_t position : prompt.positions_in(names, ".half")) {
      if (position + model.tail() <= prompt.size()) positions.push_back(position);
    }
    std::ranges::sort(positions);
    return positions;
  });
}

std::optional<Snapshot> DiskStore::load(const PrefixNames& prompt,
                                        const PrefixTree::Match& in_memory,
                                        const WithRoom& with_room) {
  if (!files()) return std::nullopt;
  const bool has_carries = engine_.model().state().carry_bytes() > 0;
  std::vector<int64_t> positions = stored_positions(prompt);
  Snapshot snapshot{.pages = in_memory.whole_pages};
  for (; !positions.empty() && positions.back() > in_memory.start.position; positions.pop_back()) {
    snapshot.position = positions.back();
    snapshot.logits.reset();
    files_->drain();
    if (!load_pages(prompt, snapshot, with_room)) continue;
    const bool has_end = load_end(prompt, snapshot, with_room);
    if (has_carries && !has_end) continue;
    if (snapshot.position < prompt.size() || snapshot.logits) return snapshot;
  }
  return std::nullopt;
}

// Keeps the whole pages that the snapshot has already.
bool DiskStore::load_pages(const PrefixNames& prompt, Snapshot& snapshot,
                           const WithRoom& with_room) {
  const int64_t page_tokens = prompt.page_tokens();
  const int64_t first = std::min(std::ssize(snapshot.pages), snapshot.position / page_tokens);
  snapshot.pages.resize(first);
  std::vector<std::string> names;
  for (int64_t start = first * page_tokens; start < snapshot.position; start += page_tokens) {
    names.push_back(prompt.name(std::min(start + page_tokens, snapshot.position)) + ".page");
    if (!files_->has(names.back())) return false;
  }
  const int64_t count = std::ssize(names);
  if (count == 0) return true;
  std::vector<std::shared_ptr<StateBlock>> blocks(count);
  for (auto& block : blocks) block = new_block(StateBlock::Kind::kPage, with_room);

  ThreadPool readers(engine_.backend().uploads_in_parallel()
                         ? std::clamp<int>(count / kLeastPagesPerReader, 1, kMostReaders)
                         : 1);
  const int64_t room_bytes = total_bytes(blocks[0]->extents(page_tokens)) + CacheFiles::kSlack;
  Buffer rooms;
  with_room(
      [&] { rooms = Buffer(engine_.budget(), readers.size() * room_bytes, "reading the cache"); });
  std::vector<uint8_t> whole(count);
  readers.for_each(count, [&](int64_t i, int thread) {
    const std::span room(rooms.data<std::byte>() + thread * room_bytes, room_bytes);
    const Extents extents =
        blocks[i]->extents(std::min(page_tokens, snapshot.position - (first + i) * page_tokens));
    whole[i] = files_->read_into(room, names[i], [&](std::span<const std::byte> bytes) {
      if (std::ssize(bytes) != total_bytes(extents)) return false;
      scatter(engine_.backend(), extents, bytes);
      return true;
    });
  });
  for (int64_t i = 0; i < count; ++i) {
    if (!whole[i]) return false;
    snapshot.pages.push_back(std::move(blocks[i]));
  }
  return true;
}

bool DiskStore::load_end(const PrefixNames& prompt, Snapshot& snapshot, const WithRoom& with_room) {
  Extents extents;
  if (engine_.model().state().carry_bytes() > 0) {
    if (!snapshot.carries) snapshot.carries = new_block(StateBlock::Kind::kCarries, with_room);
    snapshot.carries->clear();
    extents = snapshot.carries->extents(0);
  }
  const std::string name = prompt.name(snapshot.position);
  const bool is_whole = files_->has(name + ".end");
  snapshot.whole_from = is_whole ? 0 : snapshot.position + engine_.model().tail();
  if (snapshot.whole_from > prompt.size()) return false;
  return files_->read(name + (is_whole ? ".end" : ".half"), [&](std::span<const std::byte> bytes) {
    const int64_t rest = std::ssize(bytes) - total_bytes(extents);
    if (rest != 0 && rest != 4 * engine_.model().vocabulary()) return false;
    scatter(engine_.backend(), extents, bytes);
    if (rest == 0) return true;
    with_room(
        [&] { snapshot.logits = std::make_shared<Buffer>(engine_.budget(), rest, "logits"); });
    std::memcpy(snapshot.logits->data(), bytes.last(rest).data(), rest);
    return true;
  });
}

void DiskStore::save(const std::shared_ptr<const PrefixTree::Entry>& entry) {
  if (!identity_) return;
  // One that is larger would push out its own first pages, and be written again each turn.
  if (engine_.model().state().sequence_bytes(entry->position) <= options_.bytes)
    return entries_.push_back(entry);
  if (!std::exchange(has_outgrown_, true)) {
    notice(fmt::format("the state of {} tokens is too large to store. Raise --cache-size.",
                       entry->position));
  }
}

void DiskStore::save(std::string name, std::string payload) {
  if (identity_) small_files_.emplace_back(std::move(name), std::move(payload));
}

bool DiskStore::pump() {
  if (!has_work() || !files() || !files_->has_room()) return false;
  if (!small_files_.empty()) {
    files_->write(small_files_.front().first, std::move(small_files_.front().second), true, true);
    small_files_.pop_front();
  } else if (const auto entry = entries_.front().lock(); !entry || !pump_entry(*entry)) {
    entries_.pop_front();
    next_file_ = next_byte_ = 0;
  }
  return true;
}

// False once all of it has gone.
bool DiskStore::pump_entry(const PrefixTree::Entry& entry) {
  const size_t pages = entry.pages.size();
  if (next_byte_ == 0) is_partial_ = entry.position < entry.whole_from;
  const auto name_of = [&](size_t file) {
    if (file < pages) return entry.pages[file]->name + ".page";
    return entry.pages.back()->name + (is_partial_ ? ".half" : ".end");
  };
  while (next_byte_ == 0 && next_file_ <= pages && files_->has(name_of(next_file_))) ++next_file_;
  if (next_file_ > pages) {
    std::vector<std::string> names;
    for (size_t file = 0; file <= pages; ++file) names.push_back(name_of(file));
    files_->mark_used(std::move(names));
    return false;
  }

  Extents extents;
  if (next_file_ < pages) {
    const PrefixTree::Page& page = *entry.pages[next_file_];
    extents = page.block->extents(std::ssize(page.tokens));
  } else if (entry.carries) {
    extents = entry.carries->extents(0);
  }
  std::string piece = gather_piece(engine_.backend(), extents, next_byte_);
  const bool first = next_byte_ == 0;
  next_byte_ += std::ssize(piece);
  const bool last = next_byte_ == total_bytes(extents);
  if (last && next_file_ == pages && entry.logits && !is_partial_) {
    piece.append(entry.logits->data<char>(), entry.logits->bytes());
  }
  files_->write(name_of(next_file_), std::move(piece), first, last);
  if (last) {
    ++next_file_;
    next_byte_ = 0;
  }
  return true;
}

void DiskStore::flush() {
  while (has_work() && files()) {
    if (!pump()) files_->drain();
  }
}

void DiskStore::close() {
  if (has_work()) open(20s);
  flush();
  if (files_) files_->drain();
  if (has_work()) {
    notice(
        "the prompt was not stored, as the weights are still being hashed. That goes on next "
        "time.");
  }
}

}  // namespace longskim
