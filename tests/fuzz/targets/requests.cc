// A request in each dialect, from its bytes to those of its reply. Its "model" names a chat format,
// and an extra field, "reply", is what the model would like to say.
#include "engine/tiny_model.h"
#include "fuzz/targets.h"
#include "server/assembler.h"
#include "text/chat_models.h"

namespace longskim::fuzz {
namespace {

const ServedModel& served_in(const std::string& format) {
  static const TinyModel kFolder("llama");
  static const Engine kEngine(kFolder.path(), {.threads = 1, .context = 8192});
  static const auto kModels = [] {
    std::map<std::string, ServedModel> models;
    const auto add = [&](const char* name, const char* model_type) {
      const ChatModel files(model_type);
      models.emplace(name, ServedModel{.engine = kEngine,
                                       .tokenizer = files.tokenizer(),
                                       .format = load_chat_format(files.folder.path(), name),
                                       .reasoning_fields = {"reasoning"}});
    };
    for (const auto& [name, model_type] : kToolFormats) add(name, model_type);
    for (const char* name : {"smollm2", "raw"}) add(name, "llama");
    return models;
  }();
  const auto named = kModels.find(format);
  if (named != kModels.end()) return named->second;
  return std::next(kModels.begin(), format.size() % kModels.size())->second;
}

void check_is_json(std::string_view text) {
  LONGSKIM_CHECK(valid_text(text) == text && JsonValue::try_parse(text));
}

void check_events(std::string_view stream) {
  for (size_t end = 0; (end = stream.find('\n')) != std::string_view::npos;) {
    const std::string_view line = stream.substr(0, end);
    stream.remove_prefix(end + 1);
    if (line.empty() || line == "data: [DONE]" || line.starts_with("event: ")) continue;
    LONGSKIM_CHECK(line.starts_with("data: "));
    check_is_json(line.substr(6));
  }
}

// Where the constraint refuses a token, the model takes the next that it allows.
void generate_reply(const ServedModel& model, Task& task, std::string_view wish,
                    Assembler& assembler) {
  const Request& request = task.request;
  const TokenScore score{-1, {{0xE2, -2}, {kByteTokenizerEndOfTurn, -3}}};
  if (task.echoes_prompt) assembler.echo(request.prompt, std::vector(request.prompt.size(), score));
  for (TokenId id : script(model.tokenizer, wish)) {
    if (request.constraint) {
      for (int tried = 0; !request.constraint->allows(id); id = (id + 1) % kByteTokenizerMaxSize) {
        if (++tried == kByteTokenizerMaxSize) throw Error("no token is allowed");
      }
      request.constraint->accept(id);
    }
    if (std::ranges::count(request.stop_tokens, id) > 0)
      return assembler.finish(Finish::kStopToken);
    if (!assembler.push(id, request.top_scores ? &score : nullptr)) return assembler.finish({});
  }
  assembler.finish(Finish::kMaxTokens);
}

void answer(DialectReader* read, std::string_view input) {
  const JsonValue body = JsonValue::parse(input, "the request");
  const RequestField field(body);
  field.object();
  const ServedModel& model = served_in(field["model"].text_or_empty());
  const std::unique_ptr<Dialect> dialect = read(model, body);
  for (const Task& task : dialect->tasks) check_fits(model, task);

  std::string stream;
  dialect->write = [&](std::string_view text) { stream += text; };
  if (dialect->streams) dialect->open();
  std::vector<Result> results;
  for (Task& task : dialect->tasks) {
    Result& result = results.emplace_back();
    result.warnings = task.warnings;
    Assembler assembler(task, model.tokenizer, result, dialect->streams ? dialect.get() : nullptr);
    generate_reply(model, task, field["reply"].text_or_empty(), assembler);
    if (dialect->streams) dialect->end_task(result);
  }
  if (!dialect->streams) return check_is_json(dialect->whole(results).dump_compact());
  dialect->close(results);
  check_events(stream);
}

// A refusal quotes the request, and must still be JSON.
void answer_or_refuse(DialectReader* read, std::string_view input) try {
  answer(read, input);
} catch (const Error& error) {
  check_is_json(openai_error({400, error.what()}).dump_compact());
  check_is_json(anthropic_error({400, error.what()}).dump_compact());
  throw;
}

}  // namespace

void chat_completions(std::string_view input) { answer_or_refuse(read_chat_completion, input); }
void completions(std::string_view input) { answer_or_refuse(read_completion, input); }
void messages(std::string_view input) { answer_or_refuse(read_message_request, input); }
void responses(std::string_view input) { answer_or_refuse(read_response_request, input); }

}  // namespace longskim::fuzz
