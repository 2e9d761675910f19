#include <cstdio>
#include <filesystem>

#include "base/console.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/under_launcher.h"

namespace longskim {
namespace {

constexpr Command kCommands[] = {
    {"run", "Answer about files, folders or standard input; with no prompt, chat",
     "Qwen/Qwen3-0.6B \"What does this code do?\" -f src/", declare_run},
    {"serve", "Serve the OpenAI and Anthropic APIs, and a web page", "Qwen/Qwen3-0.6B --port 8000",
     declare_serve},
    {"logits", "Write the logits that follow each of some token ids",
     "./model --ids ids.safetensors --out logits.safetensors --precision exact", declare_logits},
    {"bench", "Time prefill and decode at depths of context", "./model --depth 4K,1M",
     declare_bench},
    {"plan", "Say whether a model fits and how fast it would be, with no download",
     "deepseek-v4.1-flash kimi-k3.1-pro --context 1M", declare_plan},
    {"recall", "Test what a model finds in long prompts, and say why it fails",
     "examples/needle-model --context 4K,64K --html recall.html", declare_recall},
    {"pin", "Record a model's files and behaviour", "./model --lock model.lock", declare_pin},
    {"verify", "Check a model against a lock file, or its files against its config",
     "./model --lock model.lock", declare_verify},
    {"synth", "Write a random checkpoint in a released layout",
     "kimi-k3.1-pro --size slice --out ./model", declare_synth},
    {"download", "Fetch a model from the hub, or update it", "Qwen/Qwen3-0.6B", declare_download},
    {"cache", "List the prompts' state that is stored on disk, or clear it", "clear",
     declare_cache},
    {"render", "Print the prompt for a chat-completions request on standard input",
     "moonshotai/Kimi-K3 < request.json", declare_render},
    {"tokenize", "Turn standard input into token ids", "Qwen/Qwen3-0.6B --json < notes.txt",
     declare_tokenize},
};

int report(const std::exception& error, int exit_code) {
  notice(error.what());
  return exit_code;
}

int guarded(const Action& action) try {
  const int exit_code = action();
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    throw Error("cannot write to standard output");
  return exit_code;
} catch (const BadInput& error) {
  return report(error, 2);
} catch (const std::filesystem::filesystem_error& error) {
  return report(error, 2);
} catch (const Unreachable& error) {
  return report(error, 3);
} catch (const Interrupted& error) {
  return report(error, 130);
} catch (const std::exception& error) {
  return report(error, 1);
}

}  // namespace
}  // namespace longskim

int main(int argc, char** argv) {
  using namespace longskim;
  catch_interrupts();
  return dispatch_on_ranks(kCommands, argc, argv, guarded);
}
