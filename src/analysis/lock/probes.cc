#include "analysis/lock/probes.h"

#include <nlohmann/json.hpp>

#include <sstream>

#include "base/console.h"
#include "base/interrupt.h"
#include "checkpoint/hub/digest.h"
#include "engine/chat_request.h"
#include "engine/scheduler.h"
#include "text/text_file.h"

namespace longskim {
namespace {

// Open questions, since models differ most where they have a choice. They span prose, code, numbers
// and scripts.
constexpr const char* kBuiltInPrompts[] = {
    "Name an animal and a colour, at random.",
    "Write the first line of a story about a lighthouse.",
    "Give five numbers between 1 and 1000.",
    "Suggest a name for a Python function that merges two sorted lists, and its signature.",
    "用一句话描述秋天。",
    "Écris une phrase sur la pluie, avec un émoji 🌧.",
};

Probe answer_of(const Reply& reply, const Tokenizer& tokenizer) {
  const auto spelled = [&](TokenId id) { return spell_token(tokenizer.bytes(id)); };
  Probe probe;
  for (size_t i = 0; i < reply.tokens.size(); ++i) {
    ChoiceRecord& choice = probe.reply.emplace_back(ChoiceRecord{spelled(reply.tokens[i])});
    for (const auto& [id, logprob] : reply.scores[i].likeliest)
      choice.likeliest.emplace(spelled(id), logprob);
  }
  return probe;
}

}  // namespace

std::vector<Probe> new_probes(const std::optional<std::string>& user_file) {
  std::vector<Probe> probes;
  for (const char* prompt : kBuiltInPrompts) probes.push_back({prompt});
  std::istringstream lines(user_file ? read_text_file(*user_file) : "");
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    const std::string source = fmt::format("{}, line {}", *user_file, number);
    const Json value = parse_json(line, source);
    const Json prompt = value.is_object() ? value.value("prompt", Json()) : value;
    if (!prompt.is_string() || prompt.get<std::string>().empty()) {
      throw BadInput(R"({}: found {}, expected a JSON string or {{"prompt": "..."}})", source,
                     excerpt(value));
    }
    if (std::ssize(probes) == Lock::kMostProbes) {
      throw BadInput("{}: expected at most {} probes, ours included", source, Lock::kMostProbes);
    }
    probes.push_back({prompt});
  }
  return probes;
}

std::vector<Probe> ask_folder(const std::filesystem::path& folder, const EngineOptions& options,
                              const std::string& chat_format, const Lock& lock, int likeliest) {
  const auto format = load_chat_format(folder, chat_format);
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const GenerationDefaults defaults = read_generation_defaults(folder);
  Engine engine(folder, options);
  engine.announce_device();
  Scheduler scheduler(engine);
  ProgressBar progress("Probing", ProgressBar::Unit::kRequests, std::ssize(lock.probes));
  std::vector<Probe> probes;
  for (const Probe& asked : lock.probes) {
    std::vector<std::string> warnings;
    Request request = chat_request(*format, tokenizer, defaults,
                                   {.messages = {{Role::kUser, asked.prompt}}}, warnings);
    request.sampling = {.temperature = 0};
    request.max_tokens = lock.max_tokens;
    request.top_scores = likeliest;
    const std::shared_ptr<const Reply> reply = scheduler.submit(request);
    while (scheduler.step()) throw_if_interrupted();
    if (reply->finish == Finish::kFailed) throw Error("{}", reply->error);

    Probe& probe = probes.emplace_back(answer_of(*reply, tokenizer));
    probe.prompt = asked.prompt;
    probe.prompt_ids_hash = hub::sha256(Json(request.prompt).dump()).substr(0, 16);
    progress.update(std::ssize(probes));
  }
  return probes;
}

}  // namespace longskim
