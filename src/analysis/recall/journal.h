// What a sweep has done so far, on disk, so that the same command can go on after an interruption.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>

#include "analysis/json_fields.h"
#include "base/file.h"

namespace longskim::recall {

class Journal {
 public:
  // `sweep` is all that decides the results. With no folder nothing is kept, and one that cannot be
  // written gives a notice. The trace is cut back to the last question that was finished.
  Journal(const std::filesystem::path& cache_folder, const Json& sweep,
          const std::optional<std::string>& trace_path);

  const std::map<int64_t, Json>& records() const { return records_; }  // by "number"

  // A record with an "error" is not kept on disk, so its question will be asked again.
  void add(Json record);
  void trace(const Json& line);
  bool traces() const { return trace_.has_value(); }

  // Once every question has an answer.
  void discard();

 private:
  void read_back();

  std::mutex mutex_;
  std::optional<File> file_, trace_;
  int64_t file_bytes_ = 0, trace_bytes_ = 0;
  std::map<int64_t, Json> records_;
};

}  // namespace longskim::recall
