// Declaring a command's flags. CLI11 does the parsing, and only flags.cc includes its large header.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace longskim {

// Runs a command once its flags are parsed, and returns the exit code.
using Action = std::function<int()>;

// A name with dashes ("-f,--file") is a flag; one without ("MODEL") is a positional argument.
// Targets must outlive the parse, and hold their default beforehand.
class Flags {
 public:
  using Text = const std::string&;

  explicit Flags(CLI::App& app) : app_(app) {}

  void required(Text name, std::string& target, Text help);
  void required(Text name, std::vector<std::string>& target, Text help);  // one or more
  void text(Text name, std::optional<std::string>& target, Text help);
  void text(Text name, std::string& target, Text help);
  void texts(Text name, std::vector<std::string>& target, Text help);  // with commas between
  void repeated(Text name, std::vector<std::string>& target, Text help);
  void choice(Text name, std::string& target, const std::vector<std::string>& choices, Text help);
  void toggle(Text name, bool& target, Text help);
  void number(Text name, std::optional<double>& target, double min, double max, Text help);
  void numbers(Text name, std::vector<double>& target, double min, double max, Text help);

  // Whole numbers, which may end in K, M or G. `sizes` takes them with commas between.
  void size(Text name, int64_t& target, int64_t min, int64_t max, Text help);
  void size(Text name, std::optional<int64_t>& target, int64_t min, int64_t max, Text help);
  void sizes(Text name, std::vector<int64_t>& target, int64_t min, int64_t max, Text help);
  void seed(Text name, std::optional<uint64_t>& target, Text help);

  Action on_other_ranks;  // under a launcher, if they have a part in the command

 private:
  CLI::App& app_;
};

struct Command {
  const char* name;
  const char* summary;
  const char* example;
  Action (*declare)(Flags& flags);
};

struct ParsedCommand {
  Action run;             // owns the targets of the flags
  Action on_other_ranks;  // may be empty
};

// The command that the command line names. Bad usage throws BadInput.
ParsedCommand parse_command(std::span<const Command> commands, int argc, char** argv);

}  // namespace longskim
