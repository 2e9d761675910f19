// libFuzzer's entry points. `fuzzer --target=NAME` takes libFuzzer's own flags too.
#include <algorithm>
#include <cstring>

#include "base/console.h"
#include "base/error.h"
#include "base/random.h"
#include "fuzz/targets.h"
#include "text/chat/json_value.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace longskim::fuzz {
namespace {

Target* chosen = nullptr;

constexpr const char* kEdgeValues[] = {"null",
                                       "true",
                                       "false",
                                       "0",
                                       "1",
                                       "-1",
                                       "2",
                                       "3",
                                       "4",
                                       "7",
                                       "16",
                                       "31",
                                       "32",
                                       "33",
                                       "64",
                                       "128",
                                       "257",
                                       "4096",
                                       "1048576",
                                       "2147483648",
                                       "9223372036854775807",
                                       "18446744073709551616",
                                       "0.5",
                                       "1e-300",
                                       "1e300",
                                       "[]",
                                       "{}",
                                       "[0]",
                                       "[{}]",
                                       R"("")",
                                       R"("\u0000\n\"é")"};

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// From an empty text, this is often a word of the dictionary.
std::string mutated(std::string text) {
  const size_t size = text.size();
  text.resize(size + 64);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

void list_values(JsonValue& value, std::vector<JsonValue*>& all) {
  all.push_back(&value);
  for (JsonValue& item : value.items) list_values(item, all);
}

JsonValue& any_value_in(JsonValue& root, Random& random) {
  std::vector<JsonValue*> all;
  list_values(root, all);
  return *all[random.below(std::ssize(all))];
}

// Changes one value, or gives it another item. New parts may come from `donor`.
void mutate_value(JsonValue& root, JsonValue donor, Random& random) {
  JsonValue& value = any_value_in(root, random);
  JsonValue other = any_value_in(donor, random);
  const std::string donor_key = other.key;
  if (random.below(2) == 0)
    other = JsonValue::parse(kEdgeValues[random.below(std::size(kEdgeValues))], "");
  const int64_t way = random.below(6);
  if (way < 3 && (value.is_array() || value.is_object())) {
    if (way == 0 && !value.items.empty()) {
      value.items.erase(value.items.begin() + random.below(std::ssize(value.items)));
      return;
    }
    other.key = way == 1 ? donor_key : mutated("");
    value.items.push_back(std::move(other));
  } else if (way < 4 && value.is_string()) {
    value.text = mutated(way == 0 ? "" : value.text);
  } else {
    other.key = value.key;
    value = std::move(other);
  }
}

// Most changes to the bytes of JSON only break its syntax, so most are made to its values instead.
// Returns 0 if it left `out` alone.
size_t mutate_as_json(std::string_view input, std::string_view donor, uint8_t* out, size_t room,
                      Random random) {
  auto root = JsonValue::try_parse(input);
  auto other = JsonValue::try_parse(donor);
  if (!root || !other || random.below(8) == 0) return 0;
  mutate_value(*root, std::move(*other), random);
  const std::string text = root->dump_compact();
  if (text.size() > room) return 0;
  std::ranges::copy(text, out);
  return text.size();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (int i = 1; i < *count; ++i) {
    for (const auto& [name, target] : kTargets) {
      if ((*arguments)[i] == fmt::format("--target={}", name)) chosen = target;
    }
  }
  if (!chosen) {
    notice("found no target, expected --target=NAME with a folder's name in tests/fuzz/corpus");
    std::exit(2);
  }
  keep_quiet();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  chosen(as_text(data, size));
  return 0;
} catch (const Error&) {
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const std::string_view input = as_text(data, size);
  const size_t written = mutate_as_json(input, input, data, room, Random(seed));
  return written > 0 ? written : LLVMFuzzerMutate(data, size, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor,
                                            size_t donor_size, uint8_t* out, size_t room,
                                            unsigned seed) {
  return mutate_as_json(as_text(data, size), as_text(donor, donor_size), out, room, Random(seed));
}
// NOLINTEND(readability-identifier-naming)

}  // namespace longskim::fuzz
