#include "checkpoint/hub/consent.h"

#include <unistd.h>

#include <cctype>
#include <cstdio>
#include <string>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/units.h"

namespace longskim::hub {
namespace {

constexpr int64_t kMaxUnaskedBytes = 20'000'000'000;

// Byte by byte, so that whatever is typed after the answer is left for the command.
std::string read_answer() {
  std::string answer;
  for (unsigned char c = 0; read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) {
    if (!std::isspace(c)) answer += static_cast<char>(std::tolower(c));
  }
  throw_if_interrupted();
  return answer;
}

}  // namespace

void require_free_space(const std::filesystem::path& folder, int64_t bytes) {
  const std::filesystem::space_info space = std::filesystem::space(folder);
  // Some network file systems report no capacity at all.
  if (space.capacity == 0 || space.available >= static_cast<uintmax_t>(bytes)) return;
  throw BadInput(
      "the download needs {}, and the disk that holds {} has {} free. Make room, or set HF_HOME or "
      "HF_HUB_CACHE to a folder on a larger disk.",
      format_bytes(bytes), folder.string(), format_bytes(static_cast<int64_t>(space.available)));
}

void Consent::require(int64_t bytes) {
  bytes_ += bytes;
  if (is_given_ || bytes <= kMaxUnaskedBytes) return;
  if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO)) {
    throw BadInput(
        "the download of {} is above 20 GB, and there is no terminal to ask on. Add --yes to allow "
        "it.",
        format_bytes(bytes));
  }
  fmt::print(stderr, "Download {}? [y/N] ", format_bytes(bytes));
  const std::string answer = read_answer();
  if (answer != "y" && answer != "yes") {
    throw BadInput("the download was declined. Answer y, or add --yes, to allow it.");
  }
  is_given_ = true;
}

void Consent::count_unannounced(int64_t bytes) {
  if (is_given_ || (bytes_ += bytes) <= kMaxUnaskedBytes) return;
  throw BadInput(
      "the download passes 20 GB, with the files whose size the server does not give. Add --yes to "
      "allow it: nothing that has arrived is lost.");
}

}  // namespace longskim::hub
