#include "analysis/recall/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "analysis/recall/filler.h"
#include "base/error.h"

namespace longskim::recall {
namespace {

constexpr Task kTasks[] = {
    {"needle", false, 1, 0}, {"distractors", false, 1, 8}, {"correction", false, 2, 0},
    {"chain", false, 0, 0},  {"repository", true, 3, 0},   {"agent", true, 3, 0},
};

constexpr int64_t kSpareTokens = 48;  // for the round of filler that is cut, and longer questions
constexpr double kScatter = 0.02;     // of the document: how far evidence strays from its position

int64_t passages_of(const Setting& setting, int64_t hops) {
  const int64_t passages = task_named(setting.task).passages;
  return passages > 0 ? passages : hops + 1;
}

// Draws the questions and what they need, and keeps every name and number apart from the others.
class Planter {
 public:
  explicit Planter(const Recipe& recipe) : recipe_(recipe), random_(recipe.seed) {
    haystack.setting = recipe.setting;
    const std::string& task = recipe.setting.task;
    for (const int64_t position : recipe.positions) {
      haystack.questions.push_back({.position = position});
      if (task_named(task).is_code) {
        plant_feature();
      } else {
        plant_code(task == "chain" ? recipe.hops : 0, task == "correction");
      }
    }
  }

  Haystack haystack;                        // with no document yet
  std::multimap<double, Document> planted;  // by the share of the filler that comes first

 private:
  std::string unused(const std::function<std::string()>& draw) {
    for (;;) {
      if (const auto [drawn, is_new] = used_.insert(draw()); is_new) return *drawn;
    }
  }

  char new_letter() { return static_cast<char>('A' + random_.below(26)); }

  std::string new_name() {
    return unused([&] {
      return std::string{new_letter(), new_letter(), new_letter(), new_letter()};
    });
  }

  std::string new_name_like(const std::string& name) {
    return unused([&] {
      std::string similar = name;
      const char letter = new_letter();
      similar[random_.below(std::ssize(name))] = letter;
      return similar;
    });
  }

  std::string new_number() {
    return haystack.numbers.emplace_back(
        unused([&] { return std::to_string(10'000 + random_.below(90'000)); }));
  }

  Feature new_feature() {
    const std::string serial =
        unused([&] { return std::to_string(kFirstPlantedSerial + random_.below(100'000)); });
    return random_feature(random_, std::stoll(serial));
  }

  static Document sentence(const std::string& name, const std::string& what) {
    return {.text = fmt::format("The code for {} is {}.\n", name, what)};
  }

  void plant_code(int64_t hops, bool is_corrected) {
    const std::string asked = new_name();
    std::vector<Document> passages;
    std::string name = asked;
    for (int64_t hop = 0; hop < hops; ++hop) {
      const std::string next = new_name();
      passages.push_back(sentence(std::exchange(name, next), "the same as the code for " + next));
    }
    if (is_corrected) passages.push_back(sentence(name, new_number()));
    const std::string number = new_number();
    passages.push_back(
        sentence(name, is_corrected ? "no longer that: it is now " + number : number));
    ask(fmt::format("What is the code for {}? Answer with the number alone.", asked), number,
        passages);
    for (int64_t i = 0; i < recipe_.setting.distractors; ++i) {
      const std::string similar = new_name_like(asked);
      scatter(sentence(similar, new_number()));
    }
  }

  void plant_feature() {
    const Feature defined = new_feature(), calling = new_feature(), testing = new_feature();
    const std::string gold = new_number(), iron = new_number();
    const bool is_gold = random_.below(2) == 0;
    ask(fmt::format("What does {} print? Answer with the number alone.", testing.test_name()),
        is_gold ? gold : iron,
        {defined.definition(gold, iron), calling.caller(defined),
         testing.test(calling, is_gold ? "gold" : "iron")});
    for (int64_t i = 0; i < recipe_.setting.distractors; ++i) {
      Feature similar = new_feature();
      similar.item = defined.item;
      const std::string other_gold = new_number();
      scatter(similar.definition(other_gold, new_number()));
    }
  }

  void scatter(Document piece) { planted.emplace(random_.unit(), std::move(piece)); }

  // The position says where the run of passages lies within the room that it leaves.
  void ask(std::string text, const std::string& answer, const std::vector<Document>& passages) {
    Question& question = haystack.questions.back();
    question.text = std::move(text);
    question.answers = {answer};
    const Setting& setting = recipe_.setting;
    const double gap = setting.distance > 0 ? 1.0 * setting.distance / setting.context
                                            : 1.0 / (passages.size() + 1);
    const double room = 1 - gap * (passages.size() - 1);
    const double strayed = question.position / 100.0 + kScatter * (2 * random_.unit() - 1);
    for (double at = room * std::clamp(strayed, 0.0, 1.0); const Document& passage : passages) {
      planted.emplace(at, passage);
      question.evidence.push_back(passage.text.substr(0, passage.text.size() - 1));
      at += gap;
    }
  }

  const Recipe& recipe_;
  Random random_;
  std::set<std::string> used_;
};

std::string joined(std::span<const Document> pieces) {
  std::string text;
  for (const Document& piece : pieces) text += written(piece);
  return text;
}

// About `tokens` of it.
std::vector<Document> filler_of(Genre genre, int64_t tokens, uint64_t seed,
                                const TokenCounter& count) {
  Random fixed(0);  // so that a counter which remembers is asked once
  const std::string one = joined(filler_round(genre, fixed, 0));
  const std::string two = one + joined(filler_round(genre, fixed, 1));
  const int64_t round_tokens = count(two, "?") - count(one, "?");
  if (round_tokens <= 0) throw Error("a longer prompt was counted as no more tokens");

  Random random(seed, 1);
  std::vector<Document> filler;
  int64_t bytes = tokens * std::ssize(one) / round_tokens;
  for (int64_t round = 0;; ++round) {
    for (Document& piece : filler_round(genre, random, round)) {
      if ((bytes -= std::ssize(written(piece))) < 0) return filler;
      filler.push_back(std::move(piece));
    }
  }
}

}  // namespace

const Task& task_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Task& task : kTasks) {
    if (task.name == name) return task;
    names.push_back(task.name);
  }
  throw BadInput("--task: found '{}', expected one of {}", name, fmt::join(names, ", "));
}

int64_t questions_that_fit(const Setting& setting, int64_t hops) {
  const int64_t passages = passages_of(setting, hops);
  if (setting.distance * (passages - 1) >= setting.context) {
    throw BadInput("--distance: found {}, but the {} passages of a {} must lie within --context {}",
                   setting.distance, passages, setting.task, setting.context);
  }
  const int64_t most_tokens_each = task_named(setting.task).is_code ? 192 : 48;
  return std::max<int64_t>(
      setting.context / (4 * most_tokens_each * (passages + setting.distractors)), 1);
}

Haystack plant(const Recipe& recipe, int64_t length, const TokenCounter& count) {
  Planter planter(recipe);
  Haystack& haystack = planter.haystack;
  std::string bare;
  for (const auto& entry : planter.planted) bare += written(entry.second);
  const int64_t taken = count(bare, haystack.questions[0].text) + kSpareTokens;
  if (taken > length) {
    throw BadInput("--context: found {}, but a {} task with no filler takes {} tokens", length,
                   recipe.setting.task, taken);
  }

  const Genre genre = task_named(recipe.setting.task).is_code ? Genre::kCode : Genre::kProse;
  std::vector<Document> filler = filler_of(genre, length - taken, recipe.seed, count);
  std::vector<Document> pieces;
  auto next = filler.begin();
  for (auto& [share, piece] : planter.planted) {
    const auto end = filler.begin() + std::min<int64_t>(share * filler.size(), filler.size());
    std::move(std::exchange(next, end), end, std::back_inserter(pieces));
    pieces.push_back(std::move(piece));
  }
  std::move(next, filler.end(), std::back_inserter(pieces));

  if (recipe.setting.task == "agent") {
    haystack.document = "Use the tools to look through a repository, and then answer.";
    haystack.files = std::move(pieces);
  } else {
    haystack.document = joined(pieces);
  }
  return std::move(haystack);
}

}  // namespace longskim::recall
