// Compiles a JSON schema into grammar rules. Every text that they allow satisfies the keywords that
// are enforced. Properties come in the schema's order, and an object that lists any gets no others.
#pragma once

#include <functional>
#include <set>

#include "text/chat/request_field.h"
#include "text/grammar/grammar.h"

namespace longskim {

class SchemaCompiler {
 public:
  using Items = Grammar::Items;

  enum Type : unsigned {
    kNull = 1,
    kBoolean = 2,
    kNumber = 4,
    kString = 8,
    kArray = 16,
    kObject = 32,
    kAnyType = 63,
    kBareStrings = 64,  // with kString: written as they are, without quotes
  };

  // How an object's members are laid out, in JSON or in a format's tags.
  struct Layout {
    Items empty, open, between, close;
    std::function<Items(const Items& key, const JsonValue* schema)> member;
    std::function<Items(std::string_view)> key;
    Items any_key;
  };

  // `root` may be null, and must outlive this.
  SchemaCompiler(Grammar& grammar, const JsonValue* root);

  // Throws BadInput for a schema that is malformed.
  Items value(const JsonValue* schema, unsigned types = kAnyType);
  Items members(const JsonValue* schema, const Layout& layout);

  // The keywords that were met and are not enforced.
  const std::set<std::string>& ignored() const { return ignored_; }

 private:
  void define(const Items& rule, const JsonValue& schema, unsigned types);
  void define_by_type(const Items& rule, const JsonValue& schema, unsigned types);
  Items numbers(const JsonValue& schema);
  void ignore_all_but(const JsonValue& schema, std::initializer_list<std::string_view> used);
  const JsonValue* resolve(const JsonValue& reference) const;
  std::pair<int64_t, int64_t> bounds(const JsonValue& schema, const char* least, const char* most);

  Grammar& grammar_;
  const JsonValue* root_;
  Items space_, integer_, number_, bare_character_, character_;
  std::map<std::pair<const JsonValue*, unsigned>, Items> rules_;
  std::map<std::pair<double, double>, Items> ranges_;  // of integers, by their bounds
  std::set<std::string> ignored_;
  int depth_ = 0;
};

}  // namespace longskim
