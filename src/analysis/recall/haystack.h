// A long document, and questions about it whose evidence is known.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/documents.h"

namespace longskim::recall {

struct Question {
  std::string text;
  std::vector<std::string> answers;   // any one of them is right
  std::vector<std::string> evidence;  // passages of the document, all of which are needed
  int64_t position = 0;               // of the first, as a percentage of the document
};

// What a sweep varies from one document to the next.
struct Setting {
  std::string task;
  int64_t context = 0;
  int64_t distractors = 0;  // for each question
  int64_t distance = 0;     // tokens between the passages of a question; 0 if it was not set
};

struct Haystack {
  Setting setting;
  std::string document;
  std::vector<Document> files;  // if there are any, the model reaches them through tools
  std::vector<Question> questions;
  std::vector<std::string> numbers;  // all that were planted
};

// The reply must hold an answer as a whole word, in any case, and no other planted number.
bool is_correct(const Haystack& haystack, const Question& question, std::string_view reply);

}  // namespace longskim::recall
