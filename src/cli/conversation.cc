#include "cli/conversation.h"

#include "base/console.h"
#include "base/interrupt.h"
#include "base/units.h"
#include "cli/reply_printer.h"
#include "engine/chat_request.h"
#include "engine/disk/streamed_weights.h"

namespace longskim {
namespace {

std::string_view why_cut_short(Finish finish) {
  if (finish == Finish::kMaxTokens) return "; stopped by --max-tokens";
  return finish == Finish::kContextFull ? "; stopped because the context is full" : "";
}

std::string rate_if_any(int64_t tokens, double seconds) {
  return tokens > 0 ? fmt::format(", {:.1f}/s", tokens / seconds) : "";
}

// Of the disk alone. The progress bar then follows the prompt layer by layer.
void announce_wait(const StreamedWeights& streamed, double rate, int64_t tokens, int64_t chunk) {
  double bytes = 0;
  for (int64_t done = 0; done < tokens; done += chunk) {
    bytes += streamed.bytes_read_by(std::min(chunk, tokens - done), /*with_cache_filled=*/done > 0);
  }
  notice(fmt::format(
      "expect to wait about {} for the disk ({}/s) before the first token, and up to {:.2f} s for "
      "each after it. Computing adds to that; more --memory shortens it.",
      format_duration(bytes / rate), format_bytes(static_cast<int64_t>(rate)),
      streamed.bytes_read_by(1, /*with_cache_filled=*/true) / rate));
}

}  // namespace

Conversation::Conversation(const std::filesystem::path& folder, const EngineOptions& engine_options,
                           const DiskOptions& disk, ConversationOptions options, Chat opening)
    : options_(std::move(options)),
      engine_(folder, engine_options),
      format_(load_chat_format(folder, options_.chat_format)),
      tokenizer_(Tokenizer::load(folder)),
      defaults_(read_generation_defaults(folder)),
      scheduler_(engine_, {.disk = disk, .tokenizer = tokenizer_}),
      chat_(std::move(opening)) {
  warn_once(defaults_.warnings);
}

Conversation::~Conversation() { scheduler_.roster().disk().close(); }

void Conversation::warn_once(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    if (warned_.insert(warning).second) notice(warning);
  }
}

Chat Conversation::with(const std::string& user_text) const {
  Chat chat = chat_;
  chat.messages.push_back({Role::kUser, user_text});
  return chat;
}

Request Conversation::make_request(const Chat& chat, std::string_view name) {
  std::vector<std::string> warnings;
  Request request = chat_request(*format_, tokenizer_, defaults_, chat, warnings);
  engine_.check_length(std::ssize(request.prompt), name);
  warn_once(warnings);
  request.sampling = options_.sampling.over(defaults_.sampling);
  request.max_tokens = options_.max_tokens;
  return request;
}

void Conversation::say(const std::string& text, std::string_view name) {
  Chat chat = with(text);
  Request request = make_request(chat, name);
  // Timed first: if that fails, no request is left behind.
  StreamedWeights* const streamed = engine_.route().streamed;
  const double disk_rate = streamed ? streamed->disk_bytes_per_s() : 0;
  const std::shared_ptr<const Reply> reply = scheduler_.submit(std::move(request));
  const int64_t prompt_tokens = reply->prompt_tokens;

  engine_.announce_device();
  Stopwatch watch;
  scheduler_.admit();
  if (streamed) {
    announce_wait(*streamed, disk_rate, prompt_tokens - reply->reused_tokens,
                  engine_.runner().limits().rows);
  }
  prefill(*reply, prompt_tokens);
  const double prefill_seconds = watch.lap();
  chat.messages.push_back(decode(*reply, *format_->parser(chat, tokenizer_)));
  if (reply->finish == Finish::kFailed) throw Error("{}", reply->error);
  chat_ = std::move(chat);
  if (reply->finish.value_or(Finish::kCancelled) == Finish::kCancelled) {
    return scheduler_.cancel(*reply);
  }

  // The first token comes with the prefill, and a stop token takes a step of its own.
  const int64_t steps = std::ssize(reply->tokens) - (reply->finish != Finish::kStopToken);
  notice(fmt::format("prompt {} tokens ({} reused){}; reply {} tokens{}; {}{}", prompt_tokens,
                     reply->reused_tokens,
                     rate_if_any(prompt_tokens - reply->reused_tokens, prefill_seconds),
                     reply->tokens.size(), rate_if_any(steps, watch.lap()), engine_.description(),
                     why_cut_short(*reply->finish)));
}

void Conversation::prefill(const Reply& reply, int64_t prompt_tokens) {
  ProgressBar progress("Reading the prompt", ProgressBar::Unit::kTokens, prompt_tokens,
                       reply.reused_tokens);
  while (reply.prefilled_tokens < prompt_tokens && !reply.finish && !interrupt_requested()) {
    scheduler_.step([&](const Reply& /*reply*/, int64_t prefilled_tokens) {
      progress.update(prefilled_tokens);
      return !interrupt_requested();
    });
    progress.update(reply.prefilled_tokens);
  }
}

Message Conversation::decode(const Reply& reply, OutputParser& parser) {
  ReplyPrinter printer;
  for (size_t shown = 0;; scheduler_.step()) {
    for (; shown < reply.tokens.size(); ++shown) printer.print(parser.push(reply.tokens[shown]));
    if (reply.finish || interrupt_requested()) break;
  }
  printer.print(parser.finish());
  return printer.finish();
}

}  // namespace longskim
