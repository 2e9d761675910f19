#include "analysis/recall/filler.h"

#include <fmt/format.h>

#include <array>

namespace longskim::recall {
namespace {

// In lower case after the first letter and with no digits, so that none looks like a planted fact.
constexpr std::array kSubjects = {
    "The baker",   "A pilot",   "The old keeper", "Her cousin",  "The mayor",  "A young doctor",
    "The captain", "Our guide", "The gardener",   "A stranger",  "The tailor", "His neighbour",
    "The clerk",   "A sailor",  "The teacher",    "That painter"};
constexpr std::array kVerbs = {"carried",  "painted", "found",   "mended",   "sold", "borrowed",
                               "measured", "hid",     "weighed", "cleaned",  "lost", "sketched",
                               "wrapped",  "moved",   "bought",  "described"};
constexpr std::array kThings = {
    "a wooden chair", "the blue kettle", "an empty basket", "the heavy gate",
    "a torn map",     "the brass lamp",  "a small boat",    "the last ladder",
    "an old clock",   "the green coat",  "a silver spoon",  "the long rope",
    "a broken wheel", "the round table", "a paper kite",    "the iron bell"};
constexpr std::array kPlaces = {
    "near the river", "before sunrise",  "behind the mill",   "after the storm",
    "at the market",  "in early spring", "beside the bridge", "during the feast",
    "on the hill",    "under the arch",  "late at night",     "by the harbour",
    "in the orchard", "without a word",  "along the road",    "inside the barn"};
constexpr std::array kItems = {"parcel", "ticket", "barrel", "cable", "panel", "engine"};
constexpr std::array kActions = {"quote", "charge", "refund", "estimate", "invoice", "reserve"};

template <size_t kSize>
std::array<const char*, kSize> shuffled(std::array<const char*, kSize> words, Random& random) {
  for (size_t i = 1; i < kSize; ++i) std::swap(words[i], words[random.below(i + 1)]);
  return words;
}

std::vector<Document> round_of_prose(Random& random) {
  const auto subjects = shuffled(kSubjects, random);
  const auto verbs = shuffled(kVerbs, random);
  const auto things = shuffled(kThings, random);
  const auto places = shuffled(kPlaces, random);
  std::vector<Document> sentences(subjects.size());
  for (size_t i = 0; i < sentences.size(); ++i) {
    sentences[i].text = fmt::format("{} {} {} {}.\n", subjects[i], verbs[i], things[i], places[i]);
  }
  return sentences;
}

std::vector<Document> round_of_code(Random& random, int64_t round) {
  const auto items = shuffled(kItems, random);
  const auto actions = shuffled(kActions, random);
  const auto price = [&] { return std::to_string(100 + random.below(900)); };
  std::vector<Document> files;
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    const Feature feature{items[i], actions[i], 100'000 + round * std::ssize(items) + i};
    const std::string gold = price();
    files.push_back(feature.definition(gold, price()));
    files.push_back(feature.caller(feature));
    files.push_back(feature.test(feature, i % 2 == 0 ? "gold" : "iron"));
  }
  return files;
}

}  // namespace

Document Feature::definition(const std::string& gold, const std::string& iron) const {
  return {fmt::format("prices/{}_{}.py", item, serial),
          fmt::format("def price_{}_{}(metal):\n    return {{\"gold\": {}, \"iron\": {}}}[metal]\n",
                      item, serial, gold, iron)};
}

Document Feature::caller(const Feature& called) const {
  return {fmt::format("shop/{}_{}.py", action, serial),
          fmt::format("from prices.{2}_{3} import price_{2}_{3}\n\n"
                      "def {0}_{1}(metal):\n    return price_{2}_{3}(metal)\n",
                      action, serial, called.item, called.serial)};
}

Document Feature::test(const Feature& tested, const std::string& metal) const {
  return {fmt::format("tests/{}.py", test_name()),
          fmt::format("from shop.{1}_{2} import {1}_{2}\n\n"
                      "def {0}():\n    print({1}_{2}(\"{3}\"))\n",
                      test_name(), tested.action, tested.serial, metal)};
}

std::string Feature::test_name() const { return fmt::format("test_{}_{}", item, serial); }

Feature random_feature(Random& random, int64_t serial) {
  return {kItems[random.below(kItems.size())], kActions[random.below(kActions.size())], serial};
}

std::vector<Document> filler_round(Genre genre, Random& random, int64_t round) {
  return genre == Genre::kProse ? round_of_prose(random) : round_of_code(random, round);
}

std::string written(const Document& piece) {
  return piece.name.empty() ? piece.text : render_documents({&piece, 1}, "");
}

}  // namespace longskim::recall
