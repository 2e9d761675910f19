// The files that longskim writes, and reads again later.
#include <sstream>
#include <thread>

#include "analysis/lock/contents.h"
#include "analysis/lock/reply_comparison.h"
#include "analysis/lock/sample_comparison.h"
#include "engine/cache/store_listing.h"
#include "engine/serving.h"
#include "fuzz/targets.h"
#include "text/byte_tokenizer.h"

namespace longskim::fuzz {
namespace {

namespace fs = std::filesystem;

// A cache folder that holds one turn of a conversation, and the request for the next.
class StoredTurn {
 public:
  StoredTurn() {
    next_.prompt = {'a', 'b', kByteTokenizerEndOfTurn, 'c'};
    const Reply first = serve_with_cache();
    for (const auto& file : fs::directory_iterator(folder())) {
      files_.emplace(file.path().filename(), read_file(file, 1 << 24));
    }
    next_.prompt = joined(joined(next_.prompt, first.tokens), {'d'});
    const Reply second = serve_with_cache();
    LONGSKIM_CHECK(second.cache.tokens_from_disk > 0);
    expected_ = second.tokens;
  }

  fs::path folder() const { return list_stored_state(disk_).front().folder; }
  const std::map<std::string, std::string>& files() const { return files_; }
  const Tokens& expected() const { return expected_; }

  Reply serve_with_cache() {
    Scheduler scheduler(engine_, {1, disk_, tokenizer_});
    DiskStore& store = scheduler.roster().disk();
    while (!store.files()) std::this_thread::yield();  // the weights are being hashed
    Reply reply = serve(scheduler, next_);
    store.close();
    return reply;
  }

 private:
  const TinyModel model_{"deepseek-v4.1-flash"};
  const Tokenizer tokenizer_ = Tokenizer::load(model_.path());
  const TempFolder cache_;
  const DiskOptions disk_{cache_.path(), 1 << 30};
  Engine engine_{model_.path(), {.threads = 1, .context = 64, .spare_carries = 4}};
  Request next_{.sampling = {.temperature = 0}, .max_tokens = 2, .as_returned = [](auto, bool) {
                  return Tokens();
                }};
  std::map<std::string, std::string> files_;
  Tokens expected_;
};

}  // namespace

// A line "HOW FILE AT ERASED", and bytes to put in their place. HOW is 'n' to change the file's
// name, 'b' its bytes, and 'p' its payload, which then gets a good checksum. Only that last may
// change the reply.
void cache_files(std::string_view input) {
  constexpr size_t kHeaderBytes = 16, kChecksumBytes = 8;
  static StoredTurn turn;
  static const fs::path kFolder = turn.folder();
  const size_t line = input.find('\n');
  char how = 0;
  size_t which = 0, at = 0, erased = 0;
  std::istringstream fields{std::string(input.substr(0, line))};
  if (!(fields >> how >> which >> at >> erased) || line == std::string_view::npos)
    throw BadInput("no such change");
  const auto changed = [&](std::string text) {
    return text.replace(at % (text.size() + 1), erased, input.substr(line + 1));
  };

  fs::remove_all(kFolder);
  fs::create_directory(kFolder);
  for (const auto& [name, bytes] : turn.files()) write_file(kFolder / name, bytes);
  const auto& [name, bytes] = *std::next(turn.files().begin(), which % turn.files().size());
  if (how == 'p') {
    const size_t payload = bytes.size() - kHeaderBytes - kChecksumBytes;
    CacheFiles(kFolder, 1 << 30)
        .write(name, changed(bytes.substr(kHeaderBytes, payload)), true, true);
  } else if (how == 'n') {
    if (input.find('/') != std::string_view::npos) throw BadInput("no such name");
    write_file(kFolder / changed(name), bytes);
  } else {
    write_file(kFolder / name, changed(bytes));
  }
  turn.folder();  // as `longskim cache` lists it
  const Reply reply = turn.serve_with_cache();
  LONGSKIM_CHECK(how == 'p' || reply.tokens == turn.expected());
}

// What is read must be written and read again unchanged, and agree with itself.
void lock(std::string_view input) {
  static const TempFolder folder;
  write_file(folder / "input", input);
  const Lock first = read_lock(folder / "input");
  write_lock(folder / "copy", first);
  std::optional<Lock> second;
  try {
    second = read_lock(folder / "copy");
  } catch (const BadInput&) {
    LONGSKIM_CHECK(second);
  }
  LONGSKIM_CHECK(changes_between(first.contents, second->contents).empty());
  LONGSKIM_CHECK(first.probes.size() == second->probes.size());

  Findings findings;
  std::ranges::reverse(second->probes);  // as if another model had answered
  if (first.is_sampled()) return compare_samples(first.probes, second->probes, 0.01, findings);
  compare_replies(first.probes, second->probes, first.exact, findings);
}

}  // namespace longskim::fuzz
