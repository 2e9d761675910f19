#include "cli/flags.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/units.h"
#include "cli/version.h"

namespace longskim {
namespace {

int64_t size_in_range(const std::string& name, const std::string& text, int64_t min, int64_t max) {
  try {
    const int64_t value = parse_size(text);
    if (value < min || value > max) throw BadInput("found {}, expected {} to {}", text, min, max);
    return value;
  } catch (const BadInput& error) {
    throw BadInput("{}: {}", name, error.what());
  }
}

// "32G" for 2^35.
std::string as_typed(int64_t size) {
  if (size > 0 && size % (1 << 30) == 0) return fmt::format("{}G", size >> 30);
  return std::to_string(size);
}

template <class Number>
std::optional<Number> parse_number(const std::string& text) {
  Number value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

double number_in_range(const std::string& name, const std::string& text, double min, double max) {
  const std::optional<double> value = parse_number<double>(text);
  if (value && *value >= min && *value <= max) return *value;
  throw BadInput("{}: found '{}', expected a number from {} to {}", name, text, min, max);
}

CLI::Option* add(CLI::App& app, const std::string& name, const char* type, const std::string& help,
                 const std::function<void(const std::string&)>& store) {
  return app.add_option_function<std::string>(name, store, help)->type_name(type);
}

}  // namespace

void Flags::required(Text name, std::string& target, Text help) {
  add(app_, name, "TEXT", help, [&target](Text value) { target = value; })->required();
}

void Flags::text(Text name, std::optional<std::string>& target, Text help) {
  add(app_, name, "TEXT", help, [&target](Text value) { target = value; });
}

void Flags::text(Text name, std::string& target, Text help) {
  add(app_, name, "TEXT", help, [&target](Text value) { target = value; });
}

void Flags::required(Text name, std::vector<std::string>& target, Text help) {
  app_.add_option(name, target, help)->required();
}

void Flags::texts(Text name, std::vector<std::string>& target, Text help) {
  add(app_, name, "NAME,...", help, [&target](Text list) {
    target = CLI::detail::split(list, ',');
    for (std::string& value : target) CLI::detail::trim(value);
  });
}

void Flags::repeated(Text name, std::vector<std::string>& target, Text help) {
  app_.add_option(name, target, help)->allow_extra_args(false);
}

void Flags::choice(Text name, std::string& target, const std::vector<std::string>& choices,
                   Text help) {
  add(app_, name, "NAME", help, [&target](Text value) { target = value; })
      ->check(CLI::IsMember(choices))
      ->default_str(target);
}

void Flags::toggle(Text name, bool& target, Text help) { app_.add_flag(name, target, help); }

void Flags::number(Text name, std::optional<double>& target, double min, double max, Text help) {
  add(app_, name, "X", help,
      [=, &target](Text value) { target = number_in_range(name, value, min, max); });
}

void Flags::numbers(Text name, std::vector<double>& target, double min, double max, Text help) {
  add(app_, name, "X,X,...", help, [=, &target](Text list) {
    target.clear();
    for (Text value : CLI::detail::split(list, ',')) {
      target.push_back(number_in_range(name, CLI::detail::trim_copy(value), min, max));
    }
  });
}

void Flags::size(Text name, int64_t& target, int64_t min, int64_t max, Text help) {
  add(app_, name, "N", help, [=, &target](Text value) {
    target = size_in_range(name, value, min, max);
  })->default_str(as_typed(target));
}

void Flags::size(Text name, std::optional<int64_t>& target, int64_t min, int64_t max, Text help) {
  add(app_, name, "N", help,
      [=, &target](Text value) { target = size_in_range(name, value, min, max); });
}

void Flags::sizes(Text name, std::vector<int64_t>& target, int64_t min, int64_t max, Text help) {
  add(app_, name, "N,N,...", help, [=, &target](Text list) {
    target.clear();
    for (Text value : CLI::detail::split(list, ',')) {
      target.push_back(size_in_range(name, CLI::detail::trim_copy(value), min, max));
    }
  });
}

void Flags::seed(Text name, std::optional<uint64_t>& target, Text help) {
  add(app_, name, "N", help, [=, &target](Text value) {
    target = parse_number<uint64_t>(value);
    if (!target) throw BadInput("{}: found '{}', expected 0 to {}", name, value, UINT64_MAX);
  });
}

ParsedCommand parse_command(std::span<const Command> commands, int argc, char** argv) {
  CLI::App app("An inference engine for open million-token reasoning models.", "longskim");
  app.set_version_flag("--version", describe_version);
  app.require_subcommand(0, 1);
  std::vector<ParsedCommand> declared;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->footer(fmt::format("Example:\n  longskim {} {}", command.name, command.example));
    Flags flags(*parser);
    const Action run = command.declare(flags);
    declared.push_back({run, flags.on_other_ranks});
  }
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::ranges::reverse(words);  // as CLI11 takes them
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {  // --help or --version
    return {[exit_code = app.exit(request)] { return exit_code; }};
  } catch (const CLI::ExtrasError&) {  // whose own message lists the words backwards
    const std::string word = app.remaining(/*recurse=*/true).at(0);
    throw BadInput("found '{}', {}. See --help.", word,
                   word.starts_with('-') ? "which is not a flag here"
                   : app.get_subcommands().empty()
                       ? "which is not a command"
                       : "one argument too many. Quote a prompt, and repeat a flag for each value");
  } catch (const CLI::ParseError& error) {
    throw BadInput("{}. See --help.", error.what());
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    if (app.got_subcommand(commands[i].name)) return declared[i];
  }
  throw BadInput("no command was given.\n\n{}", app.help());
}

}  // namespace longskim
