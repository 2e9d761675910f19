#include "analysis/recall/examination.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/recall/repository_tools.h"

namespace longskim::recall {
namespace {

constexpr int64_t kMostTurns = 12;  // three searches, three reads and an answer are enough

// The turns up to an answer: just one, unless the model has tools.
struct Dialogue {
  Json request;  // of the last turn
  Answer last;
  Json first_details;
  int64_t turns = 0;
  int64_t prompt_tokens = 0, reply_tokens = 0;
  std::string fetched;  // all that the tools returned

  bool completed() const { return !last.was_cut && last.message.calls.empty(); }
};

Dialogue converse(Respondent& respondent, const Haystack& haystack, const Question& question,
                  Json opening, const TraceSink& trace, const std::stop_token& stop) {
  Dialogue dialogue{.request = std::move(opening)};
  const bool has_tools = !haystack.files.empty();
  if (has_tools) dialogue.request["tools"] = repository_tools();
  for (;;) {
    dialogue.last =
        respondent.answer({dialogue.request, question, Intervention::kNone, trace}, stop);
    const Answer& answer = dialogue.last;
    if (++dialogue.turns == 1) dialogue.first_details = answer.details;
    dialogue.prompt_tokens += answer.prompt_tokens;
    dialogue.reply_tokens += answer.reply_tokens;
    if (!has_tools || answer.was_cut || dialogue.completed() || dialogue.turns == kMostTurns) {
      return dialogue;
    }
    const Json message = answer.message.json();
    dialogue.request["messages"].push_back(message);
    for (const Json& call : message["tool_calls"]) {
      const std::string result =
          run_tool(haystack.files, call["function"]["name"], call["function"]["arguments"]);
      dialogue.fetched += result;
      dialogue.request["messages"].push_back(
          {{"role", "tool"}, {"tool_call_id", call["id"]}, {"content", result}});
    }
  }
}

// A file's last line says what it returns or prints, and a search can show it without the rest.
bool has_fetched(const Dialogue& dialogue, const Question& question) {
  return std::ranges::all_of(question.evidence, [&](const std::string& passage) {
    return dialogue.fetched.find(passage.substr(passage.rfind('\n') + 1)) != std::string::npos;
  });
}

}  // namespace

Json examine(Respondent& respondent, const Haystack& haystack, const Question& question,
             const std::optional<std::string>& effort, const TraceSink& trace,
             const std::stop_token& stop) {
  const Dialogue dialogue =
      converse(respondent, haystack, question,
               request_about(haystack.document, question.text, effort), trace, stop);
  const auto is_right = [&](const Answer& answer) {
    return answer.message.calls.empty() && is_correct(haystack, question, answer.message.content);
  };
  const auto is_right_again = [&](const Json& request, Intervention intervention) {
    return is_right(respondent.answer({request, question, intervention}, stop));
  };

  const bool correct = is_right(dialogue.last);
  const bool saw_evidence = haystack.files.empty() || has_fetched(dialogue, question);
  std::optional<bool> forced, alone, withheld;
  if (respondent.is_sparse() && saw_evidence) {
    (correct ? withheld : forced) =
        is_right_again(dialogue.request, correct ? Intervention::kWithhold : Intervention::kForce);
  }
  std::optional<Cause> cause;
  if (!correct) {
    const std::string evidence = fmt::format("{}", fmt::join(question.evidence, "\n"));
    alone = is_right_again(request_about(evidence, question.text, effort), Intervention::kNone);
    cause = forced == true                  ? kNotSelected
            : !dialogue.completed()         ? kOutOfBudget
            : !*alone                       ? kWrongAlone
            : !saw_evidence                 ? kNotFetched
            : respondent.shows_selections() ? kSelectedButLost
                                            : kMissed;
  }

  Json record = dialogue.last.details;
  for (const char* key : {"first_reasoning_seconds", "first_answer_seconds"}) {
    if (record.contains(key)) record[key] = dialogue.first_details[key];
  }
  record.update({{"question", question.text},
                 {"answers", question.answers},
                 {"reply", dialogue.last.message.content},
                 {"correct", correct},
                 {"cause", cause ? Json(cause->key) : Json()},
                 {"completed", dialogue.completed()},
                 {"turns", dialogue.turns},
                 {"prompt_tokens", dialogue.last.prompt_tokens},
                 {"spent_prompt_tokens", dialogue.prompt_tokens},
                 {"reply_tokens", dialogue.reply_tokens},
                 {"correct_when_forced", value_or_null(forced)},
                 {"correct_alone", value_or_null(alone)},
                 {"correct_when_withheld", value_or_null(withheld)}});
  return record;
}

}  // namespace longskim::recall
