#include "text/chat/chat.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace longskim {
namespace {

// In the order of the enumerations.
constexpr std::array<std::string_view, 4> kRoleNames = {"system", "user", "assistant", "tool"};
constexpr std::array<std::string_view, 8> kEffortNames = {"none", "minimal", "low", "medium",
                                                          "high", "xhigh",   "max", "ultra"};

template <class Enum, size_t Size>
Enum parse_name(std::string_view what, const std::array<std::string_view, Size>& names,
                std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  throw BadInput("found the {} '{}', expected one of {}", what, name, fmt::join(names, ", "));
}

}  // namespace

Role parse_role(std::string_view name) { return parse_name<Role>("role", kRoleNames, name); }

std::string_view role_name(Role role) { return kRoleNames[static_cast<size_t>(role)]; }

Effort parse_effort(std::string_view name) {
  return parse_name<Effort>("effort", kEffortNames, name);
}

std::string_view effort_name(Effort effort) { return kEffortNames[static_cast<size_t>(effort)]; }

Effort nearest_level(Effort effort) {
  if (effort <= Effort::kLow) return Effort::kLow;
  return effort <= Effort::kHigh ? Effort::kHigh : Effort::kMax;
}

std::string Content::joined(std::string_view separator) const {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::vector<const Tool*> Chat::all_tools() const {
  std::vector<const Tool*> all;
  all.reserve(tools.size());
  for (const Tool& tool : tools) all.push_back(&tool);
  for (const Message& message : messages) {
    for (const Tool& tool : message.tools) all.push_back(&tool);
  }
  return all;
}

bool Chat::involves_tools() const {
  return !tools.empty() || std::ranges::any_of(messages, [](const Message& message) {
    return message.role == Role::kTool || !message.calls.empty() || !message.tools.empty();
  });
}

}  // namespace longskim
