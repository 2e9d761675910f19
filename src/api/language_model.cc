#include <algorithm>
#include <mutex>

#include "api/options.h"
#include "api/public_errors.h"
#include "base/console.h"
#include "base/interrupt.h"
#include "checkpoint/locate.h"
#include "engine/chat_request.h"
#include "engine/scheduler.h"
#include "text/utf8_stream.h"

namespace longskim {

// Whoever holds the mutex may run steps, which advance every open reply.
class LanguageModel::State {
 public:
  State(const EngineOptions& options, const DiskOptions& disk, const std::filesystem::path& folder)
      : engine(folder, options),
        tokenizer(Tokenizer::load(folder)),
        defaults(read_generation_defaults(folder)),
        scheduler(engine, {kMostRunningReplies, disk, tokenizer}) {
    for (const std::string& warning : defaults.warnings) notice(warning);
  }
  ~State() { scheduler.roster().disk().close(); }

  // Not before it is needed, since a base model has none.
  const ChatFormat& format() {
    if (!format_) format_ = load_chat_format(engine.checkpoint().folder());
    return *format_;
  }

  std::vector<TokenId> encode(std::string_view text) const {
    Encoding encoding = tokenizer.encode(text);
    if (const std::optional<std::string> warning = encoding.warning()) notice(*warning);
    return std::move(encoding.ids);
  }

  void step() {
    scheduler.step([](const Reply& /*reply*/, int64_t /*done*/) { return !interrupt_requested(); });
  }

  static void check(const Reply& reply) {
    if (reply.finish == Finish::kFailed) throw Error("{}", reply.error);
    if (reply.finish == Finish::kCancelled) throw Interrupted();
  }

 private:
  static constexpr int64_t kMostRunningReplies = 8;

  std::unique_ptr<ChatFormat> format_;  // outlives the scheduler's requests

 public:
  std::mutex mutex;
  Engine engine;
  const Tokenizer tokenizer;
  const GenerationDefaults defaults;
  Scheduler scheduler;
};

class ReplyStream::State {
 public:
  // With the model's mutex held. With no parser, all is content.
  State(std::shared_ptr<LanguageModel::State> model, Request request,
        std::unique_ptr<OutputParser> parser)
      : model_(std::move(model)),
        parser_(std::move(parser)),
        reply_(model_->scheduler.submit(std::move(request))) {}

  ~State() {
    const std::lock_guard lock(model_->mutex);
    model_->scheduler.cancel(*reply_);
  }

  std::optional<ReplyPiece> next() {
    const std::lock_guard lock(model_->mutex);
    if (has_ended_) return {};
    if (!reply_->finish && tokens_read_ == reply_->tokens.size()) model_->step();
    LanguageModel::State::check(*reply_);
    ReplyPiece piece;
    for (; tokens_read_ < reply_->tokens.size(); ++tokens_read_) {
      const TokenId token = reply_->tokens[tokens_read_];
      add(parser_ ? parser_->push(token)
                  : ReplyDelta{.content = text_.push(model_->tokenizer.bytes(token))},
          piece);
    }
    has_ended_ = reply_->finish.has_value();
    if (has_ended_) add(parser_ ? parser_->finish() : ReplyDelta{.content = text_.finish()}, piece);
    return piece;
  }

  std::string finish_reason() const {
    const std::lock_guard lock(model_->mutex);
    return !has_ended_ ? "" : reply_->finish == Finish::kStopToken ? "stop" : "length";
  }

 private:
  static void add(const ReplyDelta& delta, ReplyPiece& piece) {
    piece.reasoning += delta.reasoning;
    piece.content += delta.content;
    for (const CallDelta& call : delta.calls) {
      if (!call.name.empty()) notice("the model called a tool, and the library offers none");
    }
    if (!delta.fault.empty()) notice(delta.fault);
  }

  const std::shared_ptr<LanguageModel::State> model_;
  const std::unique_ptr<OutputParser> parser_;
  const std::shared_ptr<const Reply> reply_;
  Utf8Stream text_;
  size_t tokens_read_ = 0;
  bool has_ended_ = false;
};

ReplyStream::ReplyStream(std::unique_ptr<State> state) : state_(std::move(state)) {}
ReplyStream::ReplyStream(ReplyStream&&) noexcept = default;
ReplyStream& ReplyStream::operator=(ReplyStream&&) noexcept = default;
ReplyStream::~ReplyStream() = default;

std::optional<ReplyPiece> ReplyStream::next() {
  return with_public_errors([&] { return state_->next(); });
}

std::string ReplyStream::finish_reason() const { return state_->finish_reason(); }

LanguageModel::LanguageModel(const std::string& model, const LoadOptions& options)
    : state_(with_public_errors([&] {
        const EngineOptions engine = engine_options_for(options);  // checked before any download
        const DiskOptions disk = disk_options_for(options);
        return std::make_shared<State>(engine, disk,
                                       locate_model(model, {.before_weights = check_model_config}));
      })) {}

ReplyStream LanguageModel::chat(const std::vector<ChatMessage>& messages,
                                const ReplyOptions& options) {
  return with_public_errors([&] {
    if (messages.empty()) throw BadInput("messages: found none, expected at least one");
    Chat chat;
    if (options.effort) chat.effort = parse_effort(*options.effort);
    for (const ChatMessage& message : messages) {
      chat.messages.push_back({parse_role(message.role), message.content, message.reasoning});
    }
    const std::lock_guard lock(state_->mutex);
    const ChatFormat& format = state_->format();
    std::vector<std::string> warnings;
    Request request = chat_request(format, state_->tokenizer, state_->defaults, chat, warnings);
    for (const std::string& warning : warnings) notice(warning);
    apply_reply_options(options, request);
    return ReplyStream(std::make_unique<ReplyStream::State>(
        state_, std::move(request), format.parser(chat, state_->tokenizer)));
  });
}

ReplyStream LanguageModel::generate(std::string_view prompt, const ReplyOptions& options) {
  return with_public_errors([&] {
    if (options.effort) throw BadInput("effort: plain text has none. Use chat.");
    Request request{.prompt = state_->encode(prompt),
                    .sampling = state_->defaults.sampling,
                    .stop_tokens = state_->defaults.stop_tokens};
    apply_reply_options(options, request);
    const std::lock_guard lock(state_->mutex);
    return ReplyStream(std::make_unique<ReplyStream::State>(state_, std::move(request), nullptr));
  });
}

std::vector<int32_t> LanguageModel::tokenize(std::string_view text) const {
  return with_public_errors([&] { return state_->encode(text); });
}

std::vector<float> LanguageModel::logits(std::span<const int32_t> ids) {
  return with_public_errors([&] {
    state_->engine.check_length(std::ssize(ids), "ids");
    std::vector<float> all(ids.size() * vocabulary());
    const auto keep = [&](int64_t tokens, std::span<const float> row) {
      std::ranges::copy(row, all.begin() + (tokens - 1) * vocabulary());
    };
    const std::lock_guard lock(state_->mutex);
    const std::shared_ptr<const Reply> reply =
        state_->scheduler.submit({.prompt = {ids.begin(), ids.end()},
                                  .max_tokens = 0,
                                  .scores_prompt = true,
                                  .sees_logits = keep});
    try {
      while (!reply->finish) {
        throw_if_interrupted();
        state_->step();
      }
    } catch (const std::exception&) {
      state_->scheduler.cancel(*reply);
      throw;
    }
    State::check(*reply);
    return all;
  });
}

int64_t LanguageModel::vocabulary() const { return state_->engine.model().vocabulary(); }

}  // namespace longskim
