#include "cli/engine_flags.h"

namespace longskim {

void EngineFlags::declare(Flags& flags) {
  flags.choice("--precision", precision, {"exact", "fast"},
               "exact keeps activations and state in float32");
  flags.choice("--quantize", quantize_, {"none", "int8"},
               "int8 halves the BF16 weights as they load, but for routers, indexers and "
               "compressors");
  flags.size("--threads", engine_.threads, 1, 1024, "By default, one for each core");
  flags.size(
      "--chunk", chunk_, 1, Model::kMaxContext,
      "Tokens prefilled in one step. By default 512, and more on a GPU or while weights stream");
  if (has_context_flag) {
    flags.size(
        "--context", engine_.context, 1, Model::kMaxContext,
        "The longest sequence. By default the model's limit, or the most that fits in memory");
  }
  flags.size("--memory", engine_.memory, 1, int64_t{1} << 50,
             "Bytes for weights, state and scratch, as in 24G. By default, 90% of RAM. "
             "Weights that do not fit stream from the disk");
  flags.text("--latents-dir", latents_folder_,
             "A folder on a fast disk, to keep the state that a token reads only a selection of");
  flags.size("--draft", draft_, 0, 64,
             "The most tokens to guess ahead in one step of a reply. 0 turns guessing off");
  flags.choice("--device", device_, {"auto", "cpu", "cuda"}, "Where the model runs");
  flags.size("--gpu-memory", engine_.gpu_memory, 1, int64_t{1} << 50,
             "The most bytes to take on each GPU. By default, nearly all that are free");
  std::vector<std::string> kernels = available_kernels();
  kernels.insert(kernels.begin(), "auto");
  flags.choice("--kernels", engine_.kernels, kernels,
               "The instruction set, of those that this processor has");
}

EngineOptions EngineFlags::options() const {
  EngineOptions options = engine_;
  options.precision = precision == "exact" ? Precision::kExact : Precision::kFast;
  options.device = device_ == "cuda"  ? DeviceChoice::kCuda
                   : device_ == "cpu" ? DeviceChoice::kCpu
                                      : DeviceChoice::kAuto;
  options.in_int8 = quantize_ == "int8";
  if (options.in_int8 && options.device == DeviceChoice::kCuda) {
    throw BadInput("--quantize int8 runs on the CPU only. Leave out that or --device cuda.");
  }
  options.step.rows = chunk_.value_or(options.step.rows);
  options.latents_folder = latents_folder_.value_or("");
  options.step_may_grow = !chunk_;
  return for_generating(options, draft_);
}

}  // namespace longskim
