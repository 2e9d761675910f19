// How many selected keys and routed experts --quantize int8 changes, over some random tokens.
//
//     int8_choices FOLDER TOKENS
//
// Each run keeps its own choices, so one change can bring on others.
#include "base/random.h"
#include "base/units.h"
#include "choices.h"

int main(int argc, char** argv) try {
  using namespace longskim;
  if (argc != 3) throw BadInput("usage: int8_choices FOLDER TOKENS");
  constexpr int64_t kChunk = 256;
  const int64_t length = parse_size(argv[2]);
  Engine stored(argv[1], {.context = length, .step = {kChunk}});
  Engine in_int8(argv[1], {.in_int8 = true, .context = length, .step = {kChunk}});
  Sequence first = stored.new_sequence(), second = in_int8.new_sequence();
  ChoiceComparison choices(/*imposes=*/false);
  Random random(1);
  while (first.position() < length) {
    std::vector<TokenId> tokens(std::min(kChunk, length - first.position()));
    for (TokenId& token : tokens) token = random.below(stored.model().vocabulary());
    choices.run_first(stored, {&first, tokens});
    choices.run_second(in_int8, {&second, tokens});
  }
  fmt::print("int8 changes {:.1f}% of the selected keys, and {:.1f}% of the routed experts\n",
             100 * choices.keys.share(), 100 * choices.experts.share());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
