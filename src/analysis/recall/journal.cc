#include "analysis/recall/journal.h"

#include <fcntl.h>

#include <sstream>

#include "base/console.h"
#include "base/error.h"
#include "checkpoint/hub/digest.h"

namespace longskim::recall {
namespace {

constexpr const char* kJournalFolder = "recall-v1";
constexpr int64_t kMostJournalBytes = int64_t{4} << 30;

void append_line(const File& file, int64_t& bytes, const Json& value) {
  const std::string line = value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  file.write_at(bytes, line);
  bytes += std::ssize(line);
}

}  // namespace

Journal::Journal(const std::filesystem::path& cache_folder, const Json& sweep,
                 const std::optional<std::string>& trace_path) {
  if (trace_path) trace_.emplace(*trace_path, O_WRONLY | O_CREAT);
  if (!cache_folder.empty()) {
    try {
      const std::filesystem::path folder = cache_folder / kJournalFolder;
      std::filesystem::create_directories(folder);
      const Json all = {sweep, value_or_null(trace_path)};
      const std::string name =
          hub::sha256(all.dump(-1, ' ', false, Json::error_handler_t::replace));
      file_.emplace(folder / (name.substr(0, 32) + ".jsonl"), O_WRONLY | O_CREAT, 0600);
      read_back();
    } catch (const std::runtime_error& error) {
      notice(fmt::format("{}. This run cannot be resumed.", error.what()));
      file_.reset();
    }
  }
  if (trace_) std::filesystem::resize_file(trace_->path(), trace_bytes_);
}

// As far as the lines are whole, and the trace still has what they wrote.
void Journal::read_back() {
  std::istringstream lines(read_file(file_->path(), kMostJournalBytes));
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    const Json traced = field_at(entry, "/trace_bytes"), number = field_at(entry, "/record/number");
    if (!traced.is_number() || !number.is_number() || (trace_ && traced > trace_->size())) break;
    records_[number] = entry["record"];
    trace_bytes_ = traced;
    file_bytes_ += std::ssize(line) + 1;
  }
  std::filesystem::resize_file(file_->path(), file_bytes_);
}

void Journal::add(Json record) {
  const std::lock_guard lock(mutex_);
  if (file_ && !record.contains("error")) {
    try {
      append_line(*file_, file_bytes_, {{"record", record}, {"trace_bytes", trace_bytes_}});
    } catch (const BadInput& error) {
      notice(fmt::format("{}. This run cannot be resumed.", error.what()));
      discard();
    }
  }
  const int64_t number = record["number"];
  records_[number] = std::move(record);
}

void Journal::trace(const Json& line) { append_line(*trace_, trace_bytes_, line); }

void Journal::discard() {
  std::error_code ignored;
  if (file_) std::filesystem::remove(file_->path(), ignored);
  file_.reset();
}

}  // namespace longskim::recall
