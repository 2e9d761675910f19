#include "analysis/recall/agenda.h"

#include <algorithm>

#include "analysis/recall/own_questions.h"
#include "checkpoint/hub/digest.h"

namespace longskim::recall {
namespace {

constexpr int64_t kMostQuestions = 100'000;

template <class T>
std::vector<T> or_else(const std::vector<T>& given, const std::vector<T>& fallback) {
  return given.empty() ? fallback : given;
}

std::vector<Setting> settings_of(const SweepOptions& options) {
  std::vector<Setting> settings;
  bool uses_distance = false, uses_hops = false;
  for (const std::string& name : or_else<std::string>(options.tasks, {"needle"})) {
    const Task& task = task_named(name);
    uses_distance |= task.passages != 1;
    uses_hops |= task.passages == 0;
    const auto distances =
        task.passages == 1 ? std::vector<int64_t>{0} : or_else(options.distances, {0});
    for (const int64_t distractors : or_else(options.distractors, {task.distractors})) {
      for (const int64_t distance : distances) {
        for (const int64_t context : or_else(options.contexts, {4096})) {
          settings.push_back({name, context, distractors, distance});
        }
      }
    }
  }
  if (!options.distances.empty() && !uses_distance) {
    throw BadInput("--distance: expected a --task with several passages, such as chain");
  }
  if (options.hops && !uses_hops) throw BadInput("--hops: expected --task chain with it");
  return settings;
}

// Of the setting alone, so that a document is the same whatever else a sweep holds.
uint64_t seed_of(const Setting& setting, uint64_t seed, int64_t document) {
  const std::string text = fmt::format("{} {} {} {} {} {}", seed, setting.task, setting.context,
                                       setting.distractors, setting.distance, document);
  return std::stoull(hub::sha256(text).substr(0, 16), nullptr, 16);
}

std::vector<AgendaItem> own_agenda(const SweepOptions& options) {
  if (!options.tasks.empty() || !options.contexts.empty() || !options.positions.empty() ||
      !options.distractors.empty() || !options.distances.empty() || options.hops ||
      options.trials || options.needles) {
    throw BadInput("--questions: expected none of the flags that shape the built-in tasks with it");
  }
  std::vector<AgendaItem> agenda;
  for (Haystack& haystack : read_own_questions(*options.own_questions)) {
    agenda.push_back({std::move(haystack)});
  }
  return agenda;
}

}  // namespace

const Setting& AgendaItem::setting() const {
  return std::visit([](const auto& either) -> const Setting& { return either.setting; }, source);
}

int64_t AgendaItem::questions() const {
  const auto* recipe = std::get_if<Recipe>(&source);
  return recipe ? std::ssize(recipe->positions) : std::ssize(std::get<Haystack>(source).questions);
}

std::vector<AgendaItem> make_agenda(const SweepOptions& options) {
  if (options.own_questions) return own_agenda(options);
  const std::vector<Setting> settings = settings_of(options);
  const std::vector<int64_t> positions = or_else(options.positions, {0, 25, 50, 75, 100});
  const int64_t questions = options.trials.value_or(4) * std::ssize(positions);
  if (questions * std::ssize(settings) > kMostQuestions) {
    throw BadInput("found {} questions, expected at most {}. Lower --trials.",
                   questions * std::ssize(settings), kMostQuestions);
  }
  const int64_t hops = options.hops.value_or(2);
  std::vector<AgendaItem> agenda;
  for (const Setting& setting : settings) {
    const int64_t each = std::min(questions_that_fit(setting, hops), options.needles.value_or(128));
    for (int64_t first = 0; first < questions; first += each) {
      Recipe recipe{setting, {}, hops, seed_of(setting, options.reply.seed, first / each)};
      for (int64_t i = first; i < std::min(first + each, questions); ++i) {
        recipe.positions.push_back(positions[i % positions.size()]);
      }
      agenda.push_back({std::move(recipe)});
    }
  }
  return agenda;
}

std::string agenda_digest(std::span<const AgendaItem> agenda) {
  Json all;
  for (const AgendaItem& item : agenda) {
    if (const auto* recipe = std::get_if<Recipe>(&item.source)) {
      all.push_back({recipe->seed, recipe->positions, recipe->hops});
      continue;
    }
    const auto& haystack = std::get<Haystack>(item.source);
    all.push_back(hub::sha256(haystack.document));
    for (const Question& question : haystack.questions) {
      all.push_back({question.text, question.answers, question.evidence});
    }
  }
  return hub::sha256(all.dump());
}

}  // namespace longskim::recall
