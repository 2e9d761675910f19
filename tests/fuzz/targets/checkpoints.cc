// The files that come with a model.
#include <numeric>

#include "checkpoint/safetensors.h"
#include "engine/generation_defaults.h"
#include "engine/serving.h"
#include "fuzz/targets.h"
#include "text/chat/format.h"

namespace longskim::fuzz {

// A whole file, or else a header, which then gets its length and 64 bytes of data.
void safetensors(std::string_view input) {
  static const TempFolder folder;
  std::string bytes(input);
  if (input.starts_with('{')) {
    const uint64_t length = input.size();
    bytes = std::string(reinterpret_cast<const char*>(&length), 8) + bytes + std::string(64, 1);
  }
  write_file(folder / "model.safetensors", bytes);
  const SafetensorsFile file(folder / "model.safetensors");
  const auto* start = reinterpret_cast<const uint8_t*>(file.contents().bytes().data());
  for (const auto& [name, tensor] : file.tensors()) {
    LONGSKIM_CHECK(tensor.elements() >= 0 && tensor.bytes() >= 0 && tensor.data >= start);
    LONGSKIM_CHECK(tensor.data - start + tensor.bytes() <= std::ssize(bytes));
  }
}

// A model that is small enough also runs, on weights of zero: sizes that do not fit each other
// would show only there.
void config(std::string_view input) {
  constexpr double kMostValues = 8e6;
  const Config parsed = Config::parse(input, "config.json");
  const auto model = make_model(parsed, Precision::kFast, Drafts::kWith);
  double values = 0;
  for (const TensorEntry& entry : model->tensors().entries) {
    values +=
        1000 + std::accumulate(entry.shape.begin(), entry.shape.end(), 1.0, std::multiplies());
  }
  if (values > kMostValues) return;

  const TempFolder folder;
  synthesize_hollow(parsed, folder.path());
  recognize_chat_format(folder.path());
  EngineOptions options{.threads = 1, .memory = 256 << 20, .step = {.rows = 8}};
  options.context = std::min<int64_t>(64, model->context_limit());
  Engine engine(folder.path(), for_generating(options, 2));
  Scheduler scheduler(engine);
  serve(scheduler, {.prompt = Tokens(9, 0),
                    .sampling = read_generation_defaults(folder.path()).sampling,
                    .max_tokens = 2});
}

// An object with each file under its name, and a "text" to encode.
void tokenizer(std::string_view input) {
  const JsonValue files = JsonValue::parse(input, "input");
  const TempFolder folder;
  for (const char* name : {"tokenizer.json", "tiktoken.model", "tokenizer_config.json"}) {
    if (const JsonValue* file = files.find(name))
      write_file(folder / name, file->is_string() ? file->text : file->dump());
  }
  const Tokenizer loaded = Tokenizer::load(folder.path());
  const JsonValue* text = files.find("text");
  for (const TokenId id : loaded.encode(text ? text->text : "").ids) {
    LONGSKIM_CHECK(id >= 0 && id < loaded.size() && !loaded.bytes(id).empty());
  }
}

}  // namespace longskim::fuzz
