#include "cli/conversation.h"

#include "base/console.h"
#include "base/interrupt.h"
#include "cli/reply_printer.h"
#include "engine/chat_request.h"

namespace longskim {
namespace {

std::string_view why_cut_short(Finish finish) {
  if (finish == Finish::kMaxTokens) return "; stopped by --max-tokens";
  return finish == Finish::kContextFull ? "; stopped because the context is full" : "";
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
  const std::shared_ptr<const Reply> reply = scheduler_.submit(std::move(request));
  const int64_t prompt_tokens = reply->prompt_tokens;

  engine_.announce_device();
  Stopwatch watch;
  scheduler_.admit();
  prefill(*reply, prompt_tokens);
  const double prefill_seconds = watch.lap();
  chat.messages.push_back(decode(*reply, *format_->parser(chat, tokenizer_)));
  if (reply->finish == Finish::kFailed) throw Error("{}", reply->error);
  chat_ = std::move(chat);
  if (!reply->finish) return scheduler_.cancel(*reply);

  // The first token comes with the prefill, and a stop token takes a step of its own.
  const int64_t steps = std::ssize(reply->tokens) - (reply->finish != Finish::kStopToken);
  notice(fmt::format("prompt {} tokens ({} reused), {:.0f}/s; reply {} tokens, {:.1f}/s; {}{}",
                     prompt_tokens, reply->reused_tokens,
                     (prompt_tokens - reply->reused_tokens) / prefill_seconds, reply->tokens.size(),
                     std::max<int64_t>(steps, 0) / watch.lap(), engine_.description(),
                     why_cut_short(*reply->finish)));
}

void Conversation::prefill(const Reply& reply, int64_t prompt_tokens) {
  ProgressBar progress("Reading the prompt", ProgressBar::Unit::kTokens, prompt_tokens,
                       reply.reused_tokens);
  while (reply.prefilled_tokens < prompt_tokens && !reply.finish && !interrupt_requested()) {
    scheduler_.step();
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
