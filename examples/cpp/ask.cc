// Streams a model's answer to one question.
#include <longskim/longskim.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: ask MODEL QUESTION");
  longskim::LanguageModel model(argv[1]);
  longskim::ReplyStream reply = model.chat({{"user", argv[2]}}, {.max_tokens = 1024});
  while (const auto piece = reply.next()) {
    std::cerr << piece->reasoning;
    std::cout << piece->content << std::flush;
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
