// The seeded text that evidence is hidden in. It comes in rounds, each of which uses every word of
// its lists once. So all rounds take the same number of tokens under any tokenizer, and a
// document can be cut to length from a count of two of them.
#pragma once

#include "base/random.h"
#include "text/documents.h"

namespace longskim::recall {

enum class Genre { kProse, kCode };

// The three kinds of file in a repository.
struct Feature {
  std::string item;    // with the serial number, it names the files and functions
  std::string action;  // the caller's verb
  int64_t serial = 0;

  Document definition(const std::string& gold, const std::string& iron) const;
  Document caller(const Feature& called) const;
  Document test(const Feature& tested, const std::string& metal) const;
  std::string test_name() const;
};

Feature random_feature(Random& random, int64_t serial);

// Filler has serial numbers below this.
inline constexpr int64_t kFirstPlantedSerial = 900'000;

// Sentences, which have no names, or files. Rounds are numbered from 0.
std::vector<Document> filler_round(Genre genre, Random& random, int64_t round);

// As it stands in a prompt.
std::string written(const Document& piece);

}  // namespace longskim::recall
