#include "text/grammar/schema.h"

#include <algorithm>
#include <cmath>

#include "text/grammar/integer_range.h"

namespace longskim {
namespace {

using namespace std::string_view_literals;
using JsonKind = JsonValue::Kind;

constexpr int64_t kLargestBound = 4096;
constexpr int kDeepestSchema = 256;

constexpr std::string_view kAnnotations[] = {
    "$schema", "$id",      "$comment", "$defs",      "definitions", "title",    "description",
    "default", "examples", "nullable", "deprecated", "readOnly",    "writeOnly"};

constexpr std::pair<std::string_view, unsigned> kTypeNames[] = {
    {"null", SchemaCompiler::kNull},     {"boolean", SchemaCompiler::kBoolean},
    {"number", SchemaCompiler::kNumber}, {"integer", SchemaCompiler::kNumber},
    {"string", SchemaCompiler::kString}, {"array", SchemaCompiler::kArray},
    {"object", SchemaCompiler::kObject}};

// In the order of JsonValue::Kind.
constexpr unsigned kTypeOfKind[] = {SchemaCompiler::kNull,   SchemaCompiler::kBoolean,
                                    SchemaCompiler::kNumber, SchemaCompiler::kNumber,
                                    SchemaCompiler::kString, SchemaCompiler::kArray,
                                    SchemaCompiler::kObject};

Grammar::Items exactly(std::string_view text) { return Grammar::literal(text); }

std::vector<std::string> type_names(const JsonValue& schema) {
  const RequestField type = RequestField(schema)["type"];
  if (type.is(JsonKind::kString)) return {type.text()};
  std::vector<std::string> names;
  for (const RequestField& name : type.items()) names.push_back(name.text());
  return names;
}

unsigned declared_types(const JsonValue& schema) {
  unsigned types = 0;
  for (const std::string& name : type_names(schema)) {
    const auto* known =
        std::ranges::find_if(kTypeNames, [&](const auto& t) { return t.first == name; });
    if (known == std::end(kTypeNames)) RequestField(schema)["type"].refuse("a JSON type");
    types |= known->second;
  }
  return types == 0 ? SchemaCompiler::kAnyType : types;
}

}  // namespace

// Runs of spaces and digits are bounded, so that a model cannot be trapped in one.
SchemaCompiler::SchemaCompiler(Grammar& grammar, const JsonValue* root)
    : grammar_(grammar), root_(root) {
  Grammar& g = grammar;
  const auto optional = [&](const Items& items) { return g.repeat(items, 0, 1); };
  space_ = g.rule({{}, exactly(" "), exactly("\n") + g.repeat(g.byte_in("  \t\t"), 0, 20)});
  const Items digit = g.byte_in("09");
  integer_ = g.rule(
      {optional(exactly("-")) + g.rule({exactly("0"), g.byte_in("19") + g.repeat(digit, 0, 17)})});
  number_ = integer_ + optional(exactly(".") + g.repeat(digit, 1, 17)) +
            optional(g.byte_in("eeEE") + optional(g.byte_in("++--")) + g.repeat(digit, 1, 2));

  const Items tail = g.byte_in("\x80\xBF");
  const Items wide = g.rule(
      {g.byte_in("\xC2\xDF") + tail, exactly("\xE0") + g.byte_in("\xA0\xBF") + tail,
       g.byte_in("\xE1\xEC\xEE\xEF") + tail + tail, exactly("\xED") + g.byte_in("\x80\x9F") + tail,
       exactly("\xF0") + g.byte_in("\x90\xBF") + tail + tail,
       g.byte_in("\xF1\xF3") + tail + tail + tail,
       exactly("\xF4") + g.byte_in("\x80\x8F") + tail + tail});
  const Items hex = g.byte_in("09afAF");
  const Items not_surrogate =
      g.rule({g.byte_in("09acefACEF") + hex, g.byte_in("ddDD") + g.byte_in("07")});
  bare_character_ = g.rule({g.byte_in("\0\x7F"sv), wide});
  character_ =
      g.rule({g.byte_in(" !#[]\x7F"), wide, exactly("\\") + g.byte_in(R"(""\\//bbffnnrrtt)"),
              exactly("\\u") + not_surrogate + hex + hex});
}

Grammar::Items SchemaCompiler::value(const JsonValue* schema, unsigned types) {
  static const JsonValue kAnything{JsonKind::kObject};
  if (schema && schema->kind == JsonKind::kBoolean && !schema->is_truthy()) return grammar_.rule();
  if (!schema || schema->kind == JsonKind::kBoolean) schema = &kAnything;
  if (!schema->is_object()) throw BadInput("found {}, expected a schema", json_excerpt(*schema));
  const auto [at, is_new] = rules_.try_emplace({schema, types});
  if (!is_new) return at->second;
  if (++depth_ > kDeepestSchema)
    throw BadInput("found more than {} levels of schema", kDeepestSchema);
  at->second = grammar_.rule();
  define(at->second, *schema, types & (declared_types(*schema) | kBareStrings));
  --depth_;
  return at->second;
}

void SchemaCompiler::ignore_all_but(const JsonValue& schema,
                                    std::initializer_list<std::string_view> used) {
  for (const JsonValue& rule : schema.items) {
    if (std::ranges::count(used, rule.key) + std::ranges::count(kAnnotations, rule.key) == 0 &&
        rule.key != "type") {
      ignored_.insert(rule.key);
    }
  }
}

const JsonValue* SchemaCompiler::resolve(const JsonValue& reference) const {
  std::string_view path = reference.text;
  const JsonValue* target = path == "#" || path.starts_with("#/") ? root_ : nullptr;
  for (size_t slash = 0; target && (slash = path.find('/')) != std::string_view::npos;) {
    path.remove_prefix(slash + 1);
    target = target->find(path.substr(0, path.find('/')));
  }
  if (target) return target;
  throw BadInput("$ref: found {}, expected a place in this schema", json_excerpt(reference));
}

void SchemaCompiler::define(const Items& rule, const JsonValue& schema, unsigned types) {
  const auto constant = [&](const JsonValue& one) {
    if ((types & kTypeOfKind[static_cast<size_t>(one.kind)]) == 0) return;
    grammar_.add(rule, exactly(one.is_string() && (types & kBareStrings) ? one.text : one.dump()));
  };
  if (const JsonValue* reference = schema.find("$ref")) {
    ignore_all_but(schema, {"$ref"});
    return grammar_.add(rule, value(resolve(*reference), types));
  }
  if (const JsonValue* only = schema.find("const")) {
    ignore_all_but(schema, {"const"});
    return constant(*only);
  }
  for (const std::string_view keyword : {"enum", "anyOf", "oneOf", "allOf"}) {
    if (!schema.find(keyword)) continue;
    const std::vector<JsonValue>& options =
        RequestField(schema)[keyword].require(JsonKind::kArray, "a list").items;
    // With several, these two are read as anyOf, which allows more than they do.
    const bool is_exact = options.size() == 1 || keyword == "enum" || keyword == "anyOf";
    ignore_all_but(schema, {is_exact ? keyword : ""});
    for (const JsonValue& option : options) {
      keyword == "enum" ? constant(option) : grammar_.add(rule, value(&option, types));
    }
    return;
  }
  ignore_all_but(schema, {"properties", "required", "additionalProperties", "items", "minItems",
                          "maxItems", "minLength", "maxLength", "minimum", "maximum",
                          "exclusiveMinimum", "exclusiveMaximum"});
  define_by_type(rule, schema, types);
}

std::pair<int64_t, int64_t> SchemaCompiler::bounds(const JsonValue& schema, const char* least,
                                                   const char* most) {
  const auto read = [&](const char* keyword, int64_t fallback) {
    const int64_t bound = RequestField(schema)[keyword].integer(0, INT64_MAX).value_or(fallback);
    if (bound <= kLargestBound) return bound;
    ignored_.insert(fmt::format("{} above {}", keyword, kLargestBound));
    return fallback;
  };
  return {read(least, 0), read(most, -1)};
}

// Only integers have their bounds enforced.
Grammar::Items SchemaCompiler::numbers(const JsonValue& schema) {
  const std::vector<std::string> names = type_names(schema);
  const bool are_integers = !names.empty() && std::ranges::count(names, "number") == 0;
  bool is_bounded = false;
  const auto read = [&](const char* keyword, double absent) {
    const RequestField bound = RequestField(schema)[keyword];
    if (are_integers && (bound.is(JsonKind::kInteger) || bound.is(JsonKind::kFloat))) {
      is_bounded = true;
      return bound.number(-INFINITY, INFINITY).value_or(absent);
    }
    if (bound) ignored_.insert(keyword);
    return absent;
  };
  constexpr double kLargest = 0x1p53 - 1;  // past which a bound may have been rounded
  const double least = std::max({-kLargest, std::ceil(read("minimum", -INFINITY)),
                                 std::floor(read("exclusiveMinimum", -INFINITY)) + 1});
  const double most = std::min({kLargest, std::floor(read("maximum", INFINITY)),
                                std::ceil(read("exclusiveMaximum", INFINITY)) - 1});
  if (!is_bounded) return are_integers ? integer_ : number_;
  if (least > most) {
    ignored_.insert("bounds that no integer below 2^53 meets");
    return integer_;
  }
  const auto [range, is_new] = ranges_.try_emplace({least, most});
  if (is_new) range->second = integers_between(grammar_, std::llround(least), std::llround(most));
  return range->second;
}

void SchemaCompiler::define_by_type(const Items& rule, const JsonValue& schema, unsigned types) {
  Grammar& g = grammar_;
  const Items quote = exactly("\"");
  const Items comma = exactly(",") + space_;
  if (types & kNull) g.add(rule, exactly("null"));
  if (types & kBoolean) g.add(rule, g.rule({exactly("true"), exactly("false")}));
  if (types & kNumber) g.add(rule, numbers(schema));
  if (types & kString) {
    const auto [least, most] = bounds(schema, "minLength", "maxLength");
    g.add(rule, types & kBareStrings ? g.repeat(bare_character_, least, most)
                                     : quote + g.repeat(character_, least, most) + quote);
  }
  if (types & kArray) {
    const auto [least, most] = bounds(schema, "minItems", "maxItems");
    const Items item = value(schema.find("items"));
    if (least == 0) g.add(rule, exactly("[]"));
    if (most != 0) {
      g.add(rule, exactly("[") + space_ + item +
                      g.repeat(comma + item, std::max<int64_t>(least - 1, 0),
                               std::max<int64_t>(most - 1, -1)) +
                      space_ + exactly("]"));
    }
  }
  if (types & kObject) {
    const auto member = [&](const Items& key, const JsonValue* its) {
      return key + exactly(":") + space_ + value(its);
    };
    g.add(rule,
          members(&schema, {.empty = exactly("{}"),
                            .open = exactly("{") + space_,
                            .between = comma,
                            .close = space_ + exactly("}"),
                            .member = member,
                            .key = [](std::string_view name) { return exactly(json_quoted(name)); },
                            .any_key = quote + g.repeat(character_, 0, -1) + quote}));
  }
}

Grammar::Items SchemaCompiler::members(const JsonValue* schema, const Layout& layout) {
  Grammar& g = grammar_;
  const JsonValue none{JsonKind::kObject};
  const RequestField field(schema ? *schema : none);
  const JsonValue* others = field.object().find("additionalProperties");
  std::vector<std::pair<std::string, const JsonValue*>> listed;
  if (field["properties"]) {
    for (const JsonValue& each : field["properties"].object().items)
      listed.emplace_back(each.key, &each);
  }
  std::set<std::string> required;
  for (const RequestField& name : field["required"].items()) {
    if (required.insert(name.text()).second && !field["properties"][name.text()])
      listed.emplace_back(name.text(), others);
  }
  if (listed.empty() && !field["properties"]) {
    const Items member = g.rule({layout.member(layout.any_key, others)});
    return g.rule({layout.empty,
                   layout.open + member + g.repeat(layout.between + member, 0, -1) + layout.close});
  }

  // What may follow when no member has been written yet, and when one has.
  Items first = g.rule();
  Items later = layout.close;
  for (auto each = listed.rbegin(); each != listed.rend(); ++each) {
    const Items written = g.rule({layout.member(layout.key(each->first), each->second) + later});
    const bool is_required = required.contains(each->first);
    first = is_required ? written : g.rule({written, first});
    later = is_required ? g.rule({layout.between + written})
                        : g.rule({layout.between + written, later});
  }
  return required.empty() ? g.rule({layout.empty, layout.open + first}) : layout.open + first;
}

}  // namespace longskim
