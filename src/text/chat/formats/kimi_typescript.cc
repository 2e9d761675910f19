#include "text/chat/formats/kimi_typescript.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace longskim {
namespace {

using Kind = JsonValue::Kind;
using Lines = std::vector<std::string>;

struct NoTypeScriptForm : std::exception {};

void require(bool condition) {
  if (!condition) throw NoTypeScriptForm();
}

std::string join(const Lines& items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

const JsonValue* find_truthy(const JsonValue& object, std::string_view key) {
  const JsonValue* value = object.find(key);
  return value && value->is_truthy() ? value : nullptr;
}

std::string python_quoted(std::string_view text) {
  const bool has_only_single = text.find('\'') != text.npos && text.find('"') == text.npos;
  const char quote = has_only_single ? '"' : '\'';
  std::string out(1, quote);
  for (const char c : text) {
    if (c == quote || c == '\\') {
      out += {'\\', c};
    } else if (c == '\n' || c == '\r' || c == '\t') {
      out += json_escaped({&c, 1});
    } else if (static_cast<unsigned char>(c) < ' ' || c == 0x7F) {
      out += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out + quote;
}

// As Python's str() prints a value.
std::string python_text(const JsonValue& value) {
  if (value.kind == Kind::kNull) return "None";
  if (value.kind == Kind::kBoolean) return value.is_truthy() ? "True" : "False";
  if (!value.is_array() && !value.is_object()) return value.text;
  Lines items;
  for (const JsonValue& item : value.items) {
    items.push_back(value.is_object() ? python_quoted(item.key) + ": " : "");
    items.back() += item.is_string() ? python_quoted(item.text) : python_text(item);
  }
  return value.is_array() ? fmt::format("[{}]", join(items, ", "))
                          : fmt::format("{{{}}}", join(items, ", "));
}

// A comment for each line of the description, each with its newline.
std::string description(const JsonValue& schema, const std::string& indent) {
  const JsonValue* value = find_truthy(schema, "description");
  if (!value) return "";
  require(value->is_string());
  std::string comments;
  for (size_t start = 0, end = 0; start <= value->text.size(); start = end + 1) {
    end = std::min(value->text.find('\n', start), value->text.size());
    if (end > start) comments.append(indent).append("// ").append(value->text, start, end - start);
    comments += '\n';
  }
  return comments;
}

bool is_shown_limit(std::string_view type, std::string_view key) {
  if (type == "string") return key == "maxLength" || key == "minLength" || key == "pattern";
  if (type == "array") return key == "maxItems" || key == "minItems";
  return (type == "number" || type == "integer") && (key == "maximum" || key == "minimum");
}

// The comments above a field or an array's item.
std::string notes(const JsonValue& schema, const std::string& indent) {
  Lines limits;
  const JsonValue* type = schema.find("type");
  if (type && !schema.find("$ref") && !schema.find("anyOf") && !schema.find("enum")) {
    for (const JsonValue& rule : schema.items) {
      if (is_shown_limit(type->text, rule.key))
        limits.push_back(rule.key + ": " + python_text(rule));
    }
  }
  return description(schema, indent) +
         (limits.empty() ? "" : fmt::format("{}// {}\n", indent, join(limits, ", ")));
}

// To Python a boolean is also an integer.
bool may_be_listed(const JsonValue& value, std::string_view type) {
  const bool is_whole = value.kind == Kind::kInteger || value.kind == Kind::kBoolean;
  if (value.kind == Kind::kNull) return true;
  if (type == "string") return value.is_string();
  if (type == "number") return is_whole || value.kind == Kind::kFloat;
  if (type == "integer") return is_whole;
  return type != "boolean" || value.kind == Kind::kBoolean;
}

std::string enumeration(const JsonValue& values, const JsonValue* type) {
  require(values.is_array());
  if (type && type->is_array()) {  // one type, perhaps with null
    const std::vector<JsonValue>& names = type->items;
    require(names.size() == 1 ||
            (names.size() == 2 && (names[0].text == "null" || names[1].text == "null")));
    type = names[0].text == "null" ? &names.back() : &names.front();
  }
  Lines options;
  for (const JsonValue& value : values.items) {
    require(!type || may_be_listed(value, type->text));
    options.push_back(value.is_string() ? fmt::format("\"{}\"", value.text) : python_text(value));
  }
  return join(options, " | ");
}

std::string type_list(const JsonValue& names) {
  constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {"string", "string"}, {"number", "number"}, {"integer", "number"},  {"boolean", "boolean"},
      {"null", "null"},     {"object", "{}"},     {"array", "Array<any>"}};
  Lines options;
  for (const JsonValue& name : names.items) {
    const auto known = std::ranges::find(kTypes, name.text, [](auto& type) { return type.first; });
    require(name.is_string() && known != std::end(kTypes));
    options.emplace_back(known->second);
  }
  return join(options, " | ");
}

std::string braced(const Lines& fields, const std::string& indent) {
  return fields.empty() ? "{}" : fmt::format("{{\n{}\n{}}}", join(fields, ",\n"), indent);
}

// Writes one function, whose keys must be sorted. A reference finds only the definitions met
// before it, so the order of the walk matters.
class FunctionWriter {
 public:
  std::string write(const JsonValue& function) {
    const JsonValue* parameters = function.find("parameters");
    const Fields root = parameters ? fields(*parameters, "") : Fields();
    const bool is_recursive = refers_to_root_;
    std::string text;
    if (is_recursive) text = fmt::format("interface parameters {}\n", braced(root.by_name, ""));
    std::vector<const JsonValue*> shown;  // without those that only a definition defines
    shown.reserve(order_.size());
    for (const std::string_view name : order_) shown.push_back(definitions_.at(name));
    for (const JsonValue* definition : shown) {
      require(definition->is_object());
      text += description(*definition, "");
      text += fmt::format("interface {} {}\n", definition->key, type(*definition, ""));
    }
    return text + description(function, "") +
           fmt::format("type {} = (_: {}) => any;", function.find("name")->text,
                       is_recursive ? "parameters" : braced(root.required_first, ""));
  }

 private:
  struct Fields {
    Lines by_name;
    Lines required_first;  // and then the one for additional properties
  };

  std::string type(const JsonValue& schema, const std::string& indent) {
    if (schema.kind == Kind::kBoolean) return schema.is_truthy() ? "any" : "null";
    require(schema.is_object());
    if (schema.items.empty()) return "any";
    if (const JsonValue* target = schema.find("$ref")) return reference(target->text);
    if (const JsonValue* choices = schema.find("anyOf")) {
      require(choices->is_array());
      Lines options;
      for (const JsonValue& choice : choices->items) options.push_back(type(choice, indent));
      return join(options, " | ");
    }
    const JsonValue* name = schema.find("type");
    if (const JsonValue* values = schema.find("enum")) return enumeration(*values, name);
    if (name && name->is_array()) return type_list(*name);
    if (!name || !name->is_string()) throw NoTypeScriptForm();
    if (name->text == "object") return braced(fields(schema, indent).required_first, indent);
    if (name->text == "array") return array(schema, indent);
    return name->text == "integer" ? "number" : name->text;
  }

  std::string reference(const std::string& target) {
    if (target == "#") {
      refers_to_root_ = true;
      return "parameters";
    }
    std::string name = target.substr(target.rfind('/') + 1);
    const auto known = definitions_.find(name);
    require(target.starts_with("#/$defs/") && known != definitions_.end() &&
            known->second->is_object());
    return name;
  }

  std::string array(const JsonValue& schema, const std::string& indent) {
    const JsonValue* item = find_truthy(schema, "items");
    if (!item) return "Array<any>";
    const std::string inner = indent + "  ";
    const std::string comments = notes(*item, inner);
    if (comments.empty()) return fmt::format("Array<{}>", type(*item, indent));
    return fmt::format("Array<\n{}{}{}\n{}>", comments, inner, type(*item, inner), indent);
  }

  std::string field(const JsonValue& schema, bool is_required, const std::string& indent) {
    std::string text = notes(schema, indent);
    const JsonValue* fallback = schema.find("default");
    if (fallback && fallback->kind != Kind::kNull) {
      text +=
          fmt::format("{}// Default: {}\n", indent,
                      fallback->kind == Kind::kBoolean ? python_text(*fallback) : fallback->dump());
    }
    return text + fmt::format("{}{}{}: {}", indent, schema.key, is_required ? "" : "?",
                              type(schema, indent));
  }

  void define(const JsonValue& definitions) {
    require(definitions.is_object());
    for (const JsonValue& definition : definitions.items) {
      if (definitions_.insert_or_assign(definition.key, &definition).second) {
        order_.push_back(definition.key);
      }
    }
  }

  // The field that stands for every key that is not listed.
  std::optional<std::string> other_keys(const JsonValue& schema, const std::string& indent) {
    const JsonValue* rule = schema.find("additionalProperties");
    if (!rule || rule->kind == Kind::kNull) return std::nullopt;
    const bool is_closed = rule->kind == Kind::kBoolean && !rule->is_truthy();
    return fmt::format("{}[k: string]: {}", indent, is_closed ? "never" : type(*rule, indent));
  }

  Fields fields(const JsonValue& schema, const std::string& indent) {
    const std::string inner = indent + "  ";
    if (const JsonValue* definitions = find_truthy(schema, "$defs")) define(*definitions);
    const std::optional<std::string> others = other_keys(schema, inner);
    Fields result;
    if (const JsonValue* properties = schema.find("properties")) {
      require(properties->is_object());
      std::set<std::string_view> required;
      if (const JsonValue* names = schema.find("required")) {
        require(names->is_array());
        for (const JsonValue& name : names->items) required.insert(name.text);
      }
      Lines optional;
      for (const JsonValue& property : properties->items) {
        const bool is_required = required.contains(property.key);
        result.by_name.push_back(field(property, is_required, inner));
        (is_required ? result.required_first : optional).push_back(result.by_name.back());
      }
      result.required_first.insert(result.required_first.end(), optional.begin(), optional.end());
    }
    if (others) result.required_first.push_back(*others);
    return result;
  }

  std::map<std::string_view, const JsonValue*> definitions_;
  std::vector<std::string_view> order_;  // in which their names were first met
  bool refers_to_root_ = false;
};

}  // namespace

std::optional<std::string> typescript_declarations(const std::vector<const Tool*>& tools) {
  Lines functions;
  try {
    for (const Tool* tool : tools) {
      functions.push_back(FunctionWriter().write(tool->function().sorted()));
    }
  } catch (const NoTypeScriptForm&) {
    return std::nullopt;
  }
  // Moonshot's words, which the model was trained to see.
  return fmt::format("# Tools\n\n## functions\nnamespace functions {{\n{}\n}}\n",
                     join(functions, "\n"));
}

}  // namespace longskim
