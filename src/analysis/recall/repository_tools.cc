#include "analysis/recall/repository_tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "analysis/json_fields.h"
#include "text/chat/json_value.h"

namespace longskim::recall {
namespace {

constexpr int kMostMatches = 20;

std::string search_files(std::span<const Document> files, const std::string& text) {
  std::string found;
  int matches = 0;
  for (const Document& file : files) {
    if (file.text.find(text) == std::string::npos) continue;
    std::istringstream lines(file.text);
    for (std::string line; std::getline(lines, line);) {
      if (line.find(text) == std::string::npos) continue;
      if (++matches > kMostMatches) return found + "There are more matches.";
      found += fmt::format("{}: {}\n", file.name, line);
    }
  }
  return matches > 0 ? found : "No line holds that text.";
}

}  // namespace

Json repository_tools() {
  const auto tool = [](const char* name, const char* description, const char* parameter) {
    const Json parameters = {{"type", "object"},
                             {"properties", {{parameter, {{"type", "string"}}}}},
                             {"required", {parameter}}};
    return Json{
        {"type", "function"},
        {"function", {{"name", name}, {"description", description}, {"parameters", parameters}}}};
  };
  return {tool("search", "Lists the lines that hold a text, with their files' paths", "text"),
          tool("read_file", "Returns the text of a file", "path")};
}

std::string run_tool(std::span<const Document> files, const std::string& name,
                     const std::string& arguments) {
  if (name != "search" && name != "read_file") return "There is no such tool.";
  const char* parameter = name == "search" ? "text" : "path";
  const JsonValue parsed = JsonValue::try_parse(arguments).value_or(JsonValue());
  const JsonValue* value = parsed.find(parameter);
  if (!value || !value->is_string()) return fmt::format("Expected a string for \"{}\".", parameter);
  if (name == "search") return search_files(files, value->text);
  const auto file = std::ranges::find(files, value->text, &Document::name);
  return file == files.end() ? "There is no such file." : file->text;
}

}  // namespace longskim::recall
