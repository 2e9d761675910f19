#include "analysis/recall/own_questions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>

#include "base/config.h"
#include "base/console.h"
#include "base/error.h"
#include "text/chat/json_value.h"
#include "text/text_file.h"

namespace longskim::recall {
namespace {

constexpr size_t kMostPassages = 16;

// With the line ends that a file's text is given.
std::string as_read(const std::string& text, const Config& line) {
  return decode_text(text, line.source()).text;
}

// A number stands for its digits.
std::vector<std::string> one_or_more(const Config& line, const JsonValue& parsed, const char* key) {
  std::vector<std::string> texts;
  const JsonValue* found = parsed.find(key);
  for (const JsonValue& item : !found              ? std::vector<JsonValue>()
                               : found->is_array() ? found->items
                                                   : std::vector{*found}) {
    const bool is_text = item.is_string() || item.kind == JsonValue::Kind::kInteger;
    texts.push_back(is_text ? as_read(item.text, line) : "");
  }
  const auto is_blank = [](const std::string& text) {
    return text.find_first_not_of(" \t\n") == std::string::npos;
  };
  if (texts.empty() || std::ranges::any_of(texts, is_blank)) {
    line.refuse(key, "some text, or a list of texts");
  }
  return texts;
}

std::string text_under(const std::filesystem::path& path, const Config& line) try {
  const std::string name = path.string();
  Documents found = read_documents({&name, 1});
  for (const std::string& warning : found.warnings) notice(warning);
  if (!std::filesystem::is_directory(path) && !found.documents.empty()) {
    return std::move(found.documents[0].text);
  }
  for (Document& file : found.documents) {
    file.name = std::filesystem::path(file.name).lexically_relative(path).string();
  }
  return render_documents(found.documents, "");
} catch (const BadInput& error) {
  throw BadInput("{}: {}", line.source(), error.what());
}

Question question_on(const Config& line, const JsonValue& parsed, const std::string& document) {
  Question question{.text = as_read(line.text("question"), line),
                    .answers = one_or_more(line, parsed, "answer"),
                    .evidence = one_or_more(line, parsed, "evidence")};
  if (question.text.empty()) line.refuse("question", "some text");
  if (question.evidence.size() > kMostPassages) {
    line.refuse("evidence", fmt::format("at most {} passages", kMostPassages));
  }
  for (const std::string& passage : question.evidence) {
    if (document.find(passage) != std::string::npos) continue;
    throw BadInput("{}: the evidence {} is not in the document. Copy it exactly.", line.source(),
                   json_excerpt(JsonValue::string(passage)));
  }
  question.position = 25 * std::lround(4.0 * document.find(question.evidence[0]) / document.size());
  return question;
}

}  // namespace

std::vector<Haystack> read_own_questions(const std::filesystem::path& path) {
  std::vector<Haystack> haystacks;
  std::map<std::pair<bool, std::string>, size_t> index_of;  // by a file's name, or else by the text
  std::istringstream lines(read_text_file(path));
  int64_t number = 0;
  for (std::string text; std::getline(lines, text);) {
    ++number;
    if (text.find_first_not_of(" \t") == std::string::npos) continue;
    const Config line = Config::parse(text, fmt::format("{}, line {}", path.string(), number));
    line.allow_only({"document", "file", "question", "answer", "evidence"});
    const bool has_file = line.has("file");
    if (has_file == line.has("document")) {
      throw BadInput(R"({}: expected either "document" or "file")", line.source());
    }
    const std::string source = line.text(has_file ? "file" : "document");
    const auto [entry, is_new] = index_of.try_emplace({has_file, source}, haystacks.size());
    if (is_new) {
      haystacks.push_back({.setting = {.task = "own"},
                           .document = has_file ? text_under(path.parent_path() / source, line)
                                                : as_read(source, line)});
    }
    Haystack& haystack = haystacks[entry->second];
    haystack.questions.push_back(
        question_on(line, JsonValue::parse(text, line.source()), haystack.document));
  }
  if (haystacks.empty())
    throw BadInput("{}: found no questions, expected one a line", path.string());
  return haystacks;
}

}  // namespace longskim::recall
