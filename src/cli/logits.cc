#include <algorithm>

#include "base/console.h"
#include "base/floats.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "engine/sampler.h"

namespace longskim {
namespace {

struct LogitsArguments {
  ModelFlags model;
  std::string ids;
  std::string out;
};

std::vector<TokenId> read_ids(const std::string& path) {
  const SafetensorsFile file(path);
  const auto found = file.tensors().find("input_ids");
  if (found == file.tensors().end()) throw BadInput("{}: found no tensor named input_ids", path);
  const StoredTensor& tensor = found->second;
  const bool wide = tensor.dtype == "I64";
  const int64_t count = tensor.elements();
  if ((!wide && tensor.dtype != "I32") || count == 0 ||
      (tensor.shape != Shape{count} && tensor.shape != Shape{1, count})) {
    throw BadInput("{}: input_ids is {} {}, expected I32 or I64 of shape [N] or [1, N], N above 0",
                   path, tensor.dtype, format_shape(tensor.shape));
  }
  std::vector<TokenId> ids(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t id = wide ? load_unaligned<int64_t>(tensor.data + 8 * i)
                            : load_unaligned<int32_t>(tensor.data + 4 * i);
    ids[i] = static_cast<TokenId>(id);
    if (ids[i] != id)
      throw BadInput("{}: found the token id {}, expected one of 32 bits", path, id);
  }
  file.contents().check();
  return ids;
}

int write_logits(const LogitsArguments& arguments) {
  const std::vector<TokenId> ids = read_ids(arguments.ids);
  const int64_t count = std::ssize(ids);
  EngineOptions options = arguments.model.engine_options();
  options.step.rows = options.step.logit_rows = std::min(options.step.rows, count);
  options.step.tentative_rows = 0;
  options.step_may_grow = false;
  const std::filesystem::path folder = arguments.model.folder();
  Engine engine(folder, options);
  engine.check_length(count, arguments.ids);
  engine.check_ids(ids, arguments.ids);

  SafetensorsWriter writer(arguments.out,
                           {{{"F32", {count, engine.model().vocabulary()}}, "logits"}});
  engine.announce_device();
  Sequence sequence = engine.new_sequence();
  Runner& runner = engine.runner();
  ProgressBar progress("Computing logits", ProgressBar::Unit::kTokens, count);
  for (int64_t first = 0; first < count; first = sequence.position()) {
    throw_if_interrupted();
    const int64_t rows = std::min(runner.limits().rows, count - first);
    const Chunk chunk{&sequence, std::span(ids).subspan(first, rows), rows};
    runner.forward({&chunk, 1}, nullptr, [](int /*layer*/) { throw_if_interrupted(); });
    runner.commit();
    for (int64_t row = 0; row < rows; ++row) {
      check_finite(runner.logits(row), first + row);
      writer.append(std::as_bytes(runner.logits(row)));
    }
    progress.update(sequence.position());
  }
  writer.finish();
  return 0;
}

}  // namespace

Action declare_logits(Flags& flags) {
  const auto arguments = std::make_shared<LogitsArguments>();
  arguments->model.declare(flags);
  flags.required("--ids", arguments->ids, "A safetensors file that holds input_ids");
  flags.required("--out", arguments->out, "The safetensors file to write: logits, a row a token");
  return [arguments] { return write_logits(*arguments); };
}

}  // namespace longskim
