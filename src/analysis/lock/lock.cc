#include "analysis/lock/lock.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/hub/names.h"
#include "text/text_file.h"
#include "text/utf8_stream.h"

namespace longskim {
namespace {

constexpr int kLockVersion = 1;

// The file is laid out by hand, so that a file or a token is one line of a diff.
using Lines = std::vector<std::string>;

std::string quoted_text(std::string_view text) { return Json(valid_text(text)).dump(); }

std::string block_of(char open, const Lines& lines, char close) {
  if (lines.empty()) return {open, close};
  std::string text(1, open);
  for (const char c : fmt::format("\n{}", fmt::join(lines, ",\n"))) {
    text += c;
    if (c == '\n') text += "  ";
  }
  return text + '\n' + close;
}

std::string choice_line(const ChoiceRecord& choice) {
  std::vector<std::pair<std::string, double>> order(choice.likeliest.begin(),
                                                    choice.likeliest.end());
  std::ranges::stable_sort(order, std::greater(), [](auto& entry) { return entry.second; });
  Lines top;
  for (const auto& [token, logprob] : order)
    top.push_back(fmt::format("{}: {:.4f}", quoted_text(token), logprob));
  return fmt::format(R"({{"token": {}, "top": {{{}}}}})", quoted_text(choice.token),
                     fmt::join(top, ", "));
}

std::string probe_block(const Probe& probe) {
  Lines fields = {R"("prompt": )" + quoted_text(probe.prompt)};
  if (!probe.prompt_ids_hash.empty())
    fields.push_back(R"("prompt_ids_hash": )" + quoted_text(probe.prompt_ids_hash));
  Lines items;
  for (const ChoiceRecord& choice : probe.reply) items.push_back(choice_line(choice));
  for (const std::string& sample : probe.samples) items.push_back(quoted_text(sample));
  fields.push_back((probe.samples.empty() ? R"("reply": )" : R"("samples": )") +
                   block_of('[', items, ']'));
  return block_of('{', fields, '}');
}

Probe read_probe(const Config& item) {
  Probe probe{item.text("prompt"), item.text("prompt_ids_hash", ""), {}, item.texts("samples")};
  if (std::ssize(probe.samples) > Lock::kMostSamples)
    item.refuse("samples", fmt::format("at most {}", Lock::kMostSamples));
  for (const Config& choice : item.sections("reply")) {
    ChoiceRecord& record = probe.reply.emplace_back(ChoiceRecord{choice.text("token")});
    const Config top = choice.section("top");
    for (const std::string& token : top.keys()) record.likeliest[token] = top.number(token);
    if (record.likeliest.empty()) choice.refuse("top", "some tokens");
  }
  return probe;
}

}  // namespace

Lock read_lock(const std::filesystem::path& path) {
  const Config file = Config::parse(read_text_file(path), path.string());
  if (!file.has("longskim_lock")) file.refuse("longskim_lock", "a file that `longskim pin` wrote");
  if (!file.is_absent_or("longskim_lock", std::to_string(kLockVersion))) {
    file.refuse("longskim_lock", fmt::format("{}. Use a newer longskim.", kLockVersion));
  }
  Lock lock{.model = file.text("model"),
            .revision = file.text("revision", ""),
            .chat_format = file.text("chat_format", ""),
            .chat_format_was_given = file.flag("chat_format_was_given"),
            .exact = file.flag("exact"),
            .max_tokens = file.size("max_tokens")};
  if (file.has("files")) {
    const Config files = file.section("files");
    for (const std::string& name : files.keys()) {
      if (!hub::is_inner_path(name)) file.refuse("files", "names within the model's folder");
      const Config record = files.section(name);
      lock.contents.files[name] = {record.integer("size", 0, int64_t{1} << 50),
                                   record.text("sha256")};
    }
    lock.contents.config = file.section("config");
  }
  for (const Config& item : file.sections("probes")) {
    lock.probes.push_back(read_probe(item));
    if (lock.probes.back().samples.size() != lock.probes[0].samples.size())
      item.refuse("samples", "as many as the first probe has");
  }
  if (std::ssize(lock.probes) > Lock::kMostProbes)
    file.refuse("probes", fmt::format("at most {}", Lock::kMostProbes));
  if (lock.probes.empty() && lock.contents.files.empty()) file.refuse("files", "files or probes");
  return lock;
}

void write_lock(const std::filesystem::path& path, const Lock& lock) {
  Lines fields;
  const auto add = [&](std::string_view key, const auto& value) {
    fields.push_back(fmt::format(R"("{}": {})", key, value));
  };
  add("longskim_lock", kLockVersion);
  add("model", quoted_text(lock.model));
  if (!lock.revision.empty()) add("revision", quoted_text(lock.revision));
  if (!lock.chat_format.empty()) add("chat_format", quoted_text(lock.chat_format));
  if (lock.chat_format_was_given) add("chat_format_was_given", true);
  if (lock.contents.config) {
    Lines files;
    for (const auto& [name, record] : lock.contents.files) {
      files.push_back(fmt::format(R"({}: {{"size": {}, "sha256": {}}})", quoted_text(name),
                                  record.size, quoted_text(record.sha256)));
    }
    add("files", block_of('{', files, '}'));
    add("config", Json::parse(lock.contents.config->dump()).dump(2));
  }
  add("exact", lock.exact);
  add("max_tokens", lock.max_tokens);
  Lines probes;
  for (const Probe& probe : lock.probes) probes.push_back(probe_block(probe));
  add("probes", block_of('[', probes, ']'));
  write_file(path, block_of('{', fields, '}') + "\n");
}

std::string spell_token(std::string_view bytes) {
  if (valid_text(bytes) == bytes) return std::string(bytes);
  std::string spelling;
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return spelling;
}

}  // namespace longskim
