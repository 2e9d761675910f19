#include "analysis/recall/local_respondent.h"

#include <bit>

#include "analysis/recall/spelled_prompt.h"
#include "base/console.h"
#include "base/interrupt.h"
#include "base/random.h"
#include "engine/chat_request.h"
#include "engine/job.h"
#include "text/chat/request.h"

namespace longskim::recall {
namespace {

// The end of a prompt is fed a token at a time, so that it can be watched.
constexpr int64_t kMostWatchedPromptTokens = 256;

void add_delta(GrowingMessage& message, const ReplyDelta& delta) {
  message.reasoning += delta.reasoning;
  message.content += delta.content;
  for (const CallDelta& piece : delta.calls) {
    GrowingMessage::Call& call = message.calls[piece.index];
    call.id += piece.id;
    call.name += piece.name;
    call.arguments += piece.arguments;
  }
  if (!delta.fault.empty()) message.calls.clear();
}

Config config_of(const LocalModel& model) {
  const Config config = read_model_config(model.folder);
  return model.top_k ? with_top_k(config, *model.top_k) : config;
}

class LocalRespondent final : public Respondent {
 public:
  LocalRespondent(const LocalModel& model, const ReplyOptions& options)
      : model_(model),
        options_(options),
        engine_(model.folder, model.engine, config_of(model)),
        format_(load_chat_format(model.folder, model.chat_format)),
        tokenizer_(Tokenizer::load(model.folder)),
        defaults_(read_generation_defaults(model.folder)),
        cache_(engine_, model.disk),
        salt_(fmt::format("recall {}", model.top_k.value_or(0))) {
    engine_.announce_device();
    warn(defaults_.warnings);
    if (model.engine.device == DeviceChoice::kCuda) {
      notice("selections are traced on the CPU only, so this run gives answers alone");
      return;
    }
    // One token shows whether any layer is sparse, and has the tracer take its memory.
    tracer_.emplace(engine_.backend(), engine_.context());
    tracer_->start(1, {{{0, 1}}}, Intervention::kNone, {});
    Sequence sequence = engine_.new_sequence();
    feed_watched(sequence, 0, false);
    is_sparse_ = tracer_->has_seen_sparse_layers();
  }

  ~LocalRespondent() override { cache_.disk().close(); }

  Json description() const override {
    return {
        {"model", model_.name},
        {"fingerprint", fingerprint_of(engine_)},
        {"quantize", engine_.is_in_int8() ? "int8" : "none"},
        {"precision", precision_name(engine_.precision())},
        {"chat_format", value_or_null(model_.chat_format ? model_.chat_format
                                                         : recognize_chat_format(model_.folder))},
        {"temperature", options_.temperature}};
  }

  int64_t prompt_room(int64_t context) const override {
    engine_.check_length(context, "--context");
    if (options_.max_tokens > engine_.context() / 2) {
      throw BadInput("--max-tokens: found {}, expected at most {}, half the model's context",
                     options_.max_tokens, engine_.context() / 2);
    }
    return std::min(context, engine_.context() - options_.max_tokens);
  }

  bool shows_selections() const override { return tracer_.has_value(); }
  bool is_sparse() const override { return is_sparse_; }

  int64_t count_tokens(const Json& request) override {
    return std::ssize(format_->render(chat_of(request)).encode(tokenizer_).ids);
  }

  // Times a page of tokens halfway through the context, whose history is one page over and over.
  Pace pace(int64_t context) override {
    const int64_t page = engine_.model().state().page_tokens();
    if (engine_.context() < 4 * page) return {};
    Random random(0);
    const int64_t pages = std::max<int64_t>(std::min(context, engine_.context()) / 2 / page, 1);
    std::vector<TokenId> tokens((pages + 1) * page);
    for (TokenId& token : tokens) token = random.below(engine_.model().vocabulary());
    Sequence sequence = engine_.new_sequence();
    prefill(sequence, std::span(tokens).first(page));
    Snapshot deep = sequence.snapshot(page);
    deep.position = pages * page;
    deep.pages.resize(pages, deep.pages.front());
    sequence = engine_.new_sequence();
    sequence.resume(deep);
    Stopwatch watch;
    prefill(sequence, tokens);
    const double document = watch.lap() / page * context;
    feed(sequence, std::span(tokens).first(1), true, nullptr);
    return {document, watch.lap()};
  }

  Answer answer(const Inquiry& inquiry, const std::stop_token& /*stop*/) override {
    const Chat chat = chat_of(inquiry.request);
    std::vector<std::string> warnings;
    Job job{.request = chat_request(*format_, tokenizer_, defaults_, chat, warnings)};
    warn(warnings);
    job.request.sampling.temperature = options_.temperature;
    job.request.sampling.seed = options_.seed;
    job.request.max_tokens = options_.max_tokens;
    const std::span<const TokenId> prompt = job.request.prompt;
    engine_.check_length(std::ssize(prompt), "the prompt");
    engine_.check_ids(prompt, "the prompt");

    // The questions about one document share the state up to where they start. In a later turn,
    // the evidence comes after the question.
    const SpelledPrompt spelled(tokenizer_, prompt);
    const Passage asked = spelled.find(inquiry.question.text);
    const int64_t last = std::ssize(prompt) - 1;
    const int64_t shared =
        chat.messages.size() > 1 || asked.empty()
            ? std::ssize(prompt) - std::max<int64_t>(job.request.unstable_tail, 1)
            : asked.back().begin;
    std::vector<Passage> evidence;
    for (const std::string& text : inquiry.question.evidence) {
      std::erase_if(evidence.emplace_back(spelled.find(text)),
                    [&](const TokenSpan& span) { return span.begin >= shared; });
    }

    Answer answer{.prompt_tokens = std::ssize(prompt)};
    Sequence sequence = state_after(prompt.first(shared + 1), answer.details);
    prefill(sequence,
            prompt.first(is_sparse_ ? std::max(shared, last - kMostWatchedPromptTokens) : last));
    if (tracer_) {
      tracer_->start(answer.prompt_tokens, std::move(evidence), inquiry.intervention,
                     inquiry.trace);
    }
    const Finish finish = reply(job, sequence, answer.details);
    answer.was_cut = finish != Finish::kStopToken;
    answer.reply_tokens = std::ssize(job.reply->tokens);
    const std::unique_ptr<OutputParser> parser = format_->parser(chat, tokenizer_);
    for (const TokenId token : job.reply->tokens) add_delta(answer.message, parser->push(token));
    add_delta(answer.message, parser->finish());
    if (tracer_) answer.details.update(tracer_->findings());
    return answer;
  }

 private:
  // As the server reads it, so that both give the same prompt.
  static Chat chat_of(const Json& request) {
    return read_chat_request(JsonValue::parse(request.dump(), "the question")).chat;
  }

  void warn(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      if (warned_.insert(warning).second) notice(warning);
    }
  }

  void feed(Sequence& sequence, std::span<const TokenId> tokens, bool wants_logits,
            ChoiceWatcher* watcher) {
    throw_if_interrupted();
    cache_.with_room([&] { sequence.prepare(std::ssize(tokens)); });
    const Chunk chunk{&sequence, tokens, wants_logits};
    engine_.runner().forward({&chunk, 1}, watcher);
    engine_.runner().commit();
    cache_.tick(std::ssize(tokens));
  }

  void feed_watched(Sequence& sequence, TokenId token, bool wants_logits) {
    if (tracer_) tracer_->begin_step(sequence.position());
    feed(sequence, {&token, 1}, wants_logits, tracer_ ? &*tracer_ : nullptr);
  }

  // To the end of `tokens`, which start the sequence. Calls `after_chunk` once each has been
  // checked.
  void prefill(
      Sequence& sequence, std::span<const TokenId> tokens,
      const std::function<void()>& after_chunk = [] {}) {
    while (sequence.position() < std::ssize(tokens)) {
      const int64_t at = sequence.position();
      const int64_t rows = std::min({std::ssize(tokens) - at, engine_.runner().limits().rows,
                                     round_up(at + 1, kKeptEvery) - at});
      feed(sequence, tokens.subspan(at, rows), true, nullptr);
      check_finite(engine_.runner().logits(0), sequence.position());
      after_chunk();
    }
  }

  // After all of `tokens` but the last. Nothing watches this part, so the cache may keep it.
  Sequence state_after(std::span<const TokenId> tokens, Json& details) {
    const std::span<const TokenId> fed = tokens.first(tokens.size() - 1);
    const Snapshot start = cache_.find(salt_, tokens).start;
    std::optional<Sequence> sequence;
    cache_.with_room([&] {
      sequence = engine_.new_sequence();
      sequence->resume(start);
    });
    ProgressBar progress("Reading a document", ProgressBar::Unit::kTokens, std::ssize(fed),
                         start.position);
    Stopwatch watch;
    double seconds = 0;
    prefill(*sequence, fed, [&] {
      seconds += watch.lap();
      const int64_t at = sequence->position();
      progress.update(at);
      if (at % kKeptEvery != 0 && at != std::ssize(fed)) return;
      using Reason = PrefixCache::Reason;
      cache_.keep(salt_, *sequence, fed.first(at), {},
                  at == std::ssize(fed) ? Reason::kBranch : Reason::kInterval, 0);
      cache_.disk().flush();
      watch.lap();
    });
    details["prefilled_tokens"] = std::ssize(fed) - start.position;
    details["prefill_seconds"] = seconds;
    return std::move(*sequence);
  }

  Finish reply(Job& job, Sequence& sequence, Json& details) {
    const std::vector<TokenId>& prompt = job.request.prompt;
    const std::vector<TokenId>& made = job.reply->tokens;
    const int64_t first = sequence.position();
    const Stopwatch watch;
    while (!job.ending) {
      const int64_t at = sequence.position();
      const bool predicts = at + 1 >= std::ssize(prompt);
      feed_watched(sequence, at < std::ssize(prompt) ? prompt[at] : made.back(), predicts);
      if (!predicts) continue;
      job.ending = job.add_token(engine_.runner().logits(0), at + 1, engine_.context());
      const uint64_t sampled = at + 2 - prompt.size();
      if (tracer_ && (job.ending || std::has_single_bit(sampled))) tracer_->note_growth(sampled);
    }
    if (job.ending == Finish::kFailed) throw Error("{}", job.reply->error);
    details["decoded_tokens"] = sequence.position() - first;
    details["decode_seconds"] = watch.seconds() - (tracer_ ? tracer_->own_seconds() : 0);
    return *job.ending;
  }

  // A long document's state is kept this often, so that an interruption loses little.
  static constexpr int64_t kKeptEvery = 8 * PrefixCache::kInterval;

  const LocalModel model_;
  const ReplyOptions options_;
  Engine engine_;
  const std::unique_ptr<ChatFormat> format_;
  const Tokenizer tokenizer_;
  const GenerationDefaults defaults_;
  PrefixCache cache_;
  const std::string salt_;  // keeps apart the state of each top-k, and ours from other commands'
  std::optional<Tracer> tracer_;
  bool is_sparse_ = false;
  std::set<std::string> warned_;
};

}  // namespace

std::unique_ptr<Respondent> local_respondent(const LocalModel& model, const ReplyOptions& options) {
  return std::make_unique<LocalRespondent>(model, options);
}

}  // namespace longskim::recall
