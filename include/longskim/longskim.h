// longskim as a library. Models run on the CPU, in this process.
//
// Input that the caller can correct throws std::invalid_argument, and any other failure
// std::runtime_error. Notices and progress go to standard error.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#define LONGSKIM_PUBLIC __attribute__((visibility("default")))

namespace longskim {

// As the command line's flags, with the same defaults. Sizes are in bytes.
struct LoadOptions {
  std::string precision = "fast";  // or "exact"
  std::string quantize = "none";   // or "int8"
  std::optional<int64_t> threads;
  std::optional<int64_t> context;
  std::optional<int64_t> memory;
  std::optional<std::string> cache_dir;
  std::optional<int64_t> cache_size;  // 0 stores no prompt on disk
};

// What is not set follows the model's generation_config.json.
struct ReplyOptions {
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<uint64_t> seed;
  std::optional<std::string> effort;  // for chat: from "minimal" to "ultra", or "none"
};

struct ChatMessage {
  std::string role;  // "system", "user" or "assistant"
  std::string content;
  std::optional<std::string> reasoning;  // of an earlier reply
};

// More of a reply, in UTF-8.
struct ReplyPiece {
  std::string reasoning;
  std::string content;
};

// A reply is computed as it is read. Dropping the stream cancels it. It keeps its model loaded.
class LONGSKIM_PUBLIC ReplyStream {
 public:
  ReplyStream(ReplyStream&&) noexcept;
  ReplyStream& operator=(ReplyStream&&) noexcept;
  ~ReplyStream();

  // Runs at most one step, so a piece may be empty, as while the prompt is read. Nothing at the
  // end.
  std::optional<ReplyPiece> next();

  // Empty until the end. Then "stop", or "length" if max_tokens or the context ended the reply.
  std::string finish_reason() const;

 private:
  friend class LanguageModel;
  class State;
  explicit ReplyStream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Copies share the model. Any thread may call, and replies that are open together share steps.
class LONGSKIM_PUBLIC LanguageModel {
 public:
  // `model` is a folder, or a hub name with an optional "@revision", which is downloaded.
  explicit LanguageModel(const std::string& model, const LoadOptions& options = {});

  ReplyStream chat(const std::vector<ChatMessage>& messages, const ReplyOptions& options = {});

  // Continues plain text, with no chat format.
  ReplyStream generate(std::string_view prompt, const ReplyOptions& options = {});

  // The spelling of a control token stays ordinary text.
  std::vector<int32_t> tokenize(std::string_view text) const;

  // [ids.size(), vocabulary()], row-major: the logits that follow each id.
  std::vector<float> logits(std::span<const int32_t> ids);
  int64_t vocabulary() const;

 private:
  friend class ReplyStream;
  class State;

  std::shared_ptr<State> state_;
};

// What `longskim plan MODEL --json` prints. `model` may also be a preset.
LONGSKIM_PUBLIC std::string plan_as_json(const std::string& model, const LoadOptions& options = {});

}  // namespace longskim
