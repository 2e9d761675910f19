#include "text/grammar/reply_constraint.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/grammar/reply_shape.h"
#include "text/grammar/schema.h"

namespace longskim {
namespace {

bool is_strict(const JsonValue* declaration) {
  const JsonValue* strict = declaration ? declaration->find("strict") : nullptr;
  return strict && strict->is_truthy();
}

class ReplyGrammar {
 public:
  using Items = Grammar::Items;

  ReplyGrammar(const ReplyShape& shape, const Chat& chat, std::vector<std::string>& warnings)
      : shape_(shape), warnings_(warnings) {
    const ReplyShape::Frame frame = shape.frame();
    const Items any_text = grammar_.repeat(grammar_.byte_in(std::string_view("\0\xFF", 2)), 0, -1);
    const Items body = grammar_.rule();
    if (chat.tool_choice == ToolChoice::kAuto || chat.tool_choice == ToolChoice::kNone) {
      const Items answer = chat.response_format ? json_answer(*chat.response_format) : any_text;
      grammar_.add(body, Grammar::literal(frame.before_answer) + answer +
                             Grammar::literal(frame.after_answer));
    }
    for (const Tool* tool : chat.all_tools()) {
      if (chat.tool_choice == ToolChoice::kNone) break;
      if (chat.tool_choice != ToolChoice::kNamed || tool->name == chat.chosen_tool)
        grammar_.add(body, call(*tool));
    }
    root_ = frame.has_reasoning ? Grammar::literal(frame.before_reasoning) + any_text + body : body;
    if (!grammar_.prune(root_)) {
      throw BadInput("{}: no value can satisfy the schema",
                     chat.response_format ? "response_format" : "tools");
    }
  }

  std::unique_ptr<GrammarMatcher> matcher() && {
    return std::make_unique<GrammarMatcher>(std::move(grammar_), root_);
  }

 private:
  Items compile(const std::string& name, const JsonValue* schema, bool strict,
                const std::function<Items(SchemaCompiler&)>& build) {
    SchemaCompiler compiler(grammar_, schema);
    Items items;
    try {
      items = build(compiler);
    } catch (const BadInput& error) {
      throw BadInput("{}: {}", name, error.what());
    }
    if (compiler.ignored().empty()) return items;
    const std::string keywords = fmt::format("{}", fmt::join(compiler.ignored(), ", "));
    if (strict)
      throw BadInput("{}: cannot enforce {}. Remove that, or set strict to false.", name, keywords);
    warnings_.push_back(fmt::format("{}: not enforced: {}", name, keywords));
    return items;
  }

  Items json_answer(const JsonValue& format) {
    const JsonValue* named =
        format.find("type")->text == "json_schema" ? format.find("json_schema") : nullptr;
    const JsonValue* schema = named ? named->find("schema") : nullptr;
    return compile("response_format", schema, is_strict(named), [&](SchemaCompiler& compiler) {
      return compiler.value(schema, named ? SchemaCompiler::kAnyType : SchemaCompiler::kObject);
    });
  }

  Items call(const Tool& tool) {
    const JsonValue* schema = tool.function().find("parameters");
    if (schema && !schema->is_object()) schema = nullptr;
    return compile(
        "tools: " + tool.name, schema, is_strict(&tool.function()), [&](SchemaCompiler& compiler) {
          const Items as_json =
              compiler.value(schema, SchemaCompiler::kObject);  // also finds the keywords
          const std::string sample = R"({"qzA": "qzB", "qzC": "qzD"})";
          const Symbols text = shape_.call(tool.name, sample);
          if (text.find(as_symbols(sample)) == Symbols::npos)
            return tagged_call(tool, schema, text, compiler);
          const std::vector<Symbols> parts = split_at(text, {sample});
          return Grammar::literal(parts[0]) + as_json + Grammar::literal(parts[1]);
        });
  }

  // Each argument has a tag, which may name its type.
  Items tagged_call(const Tool& tool, const JsonValue* schema, const Symbols& sample,
                    SchemaCompiler& compiler) {
    constexpr std::pair<unsigned, std::string_view> kSamples[] = {
        {SchemaCompiler::kNull, "null"},
        {SchemaCompiler::kBoolean, "true"},
        {SchemaCompiler::kNumber, "7301"},
        {SchemaCompiler::kArray, "[7301]"},
        {SchemaCompiler::kObject, R"({"qzE": 1})"}};
    const std::vector<Symbols> parts = split_at(sample, {"qzA", "qzB", "qzC", "qzD"});
    std::vector<std::pair<unsigned, Symbols>> joints = {
        {SchemaCompiler::kString | SchemaCompiler::kBareStrings, parts[1]}};
    for (const auto& [type, value] : kSamples) {
      const Symbols text = shape_.call(tool.name, fmt::format(R"({{"qzA": {}}})", value));
      const Symbols rest = split_at(text, {"qzA"})[1];
      joints.emplace_back(type, rest.substr(0, rest.rfind(as_symbols(value))));
    }
    const auto member = [&](const Items& key, const JsonValue* its) {
      const Items typed = grammar_.rule();
      for (const auto& [type, joint] : joints)
        grammar_.add(typed, Grammar::literal(joint) + compiler.value(its, type));
      return key + typed;
    };
    return compiler.members(schema,
                            {.empty = Grammar::literal(shape_.call(tool.name, "{}")),
                             .open = Grammar::literal(parts[0]),
                             .between = Grammar::literal(parts[2]),
                             .close = Grammar::literal(parts[4]),
                             .member = member,
                             .key = [](std::string_view name) { return Grammar::literal(name); },
                             .any_key = grammar_.repeat(grammar_.byte_in("azAZ09__"), 1, 64)});
  }

  const ReplyShape& shape_;
  std::vector<std::string>& warnings_;
  Grammar grammar_;
  Items root_;
};

// Ends the reasoning once it has had its tokens.
class ThinkingBudget {
 public:
  ThinkingBudget(int64_t tokens, std::vector<TokenId> closing, std::unique_ptr<OutputParser> parser)
      : left_(tokens), closing_(std::move(closing)), parser_(std::move(parser)) {}

  std::optional<TokenId> forced() const {
    const bool is_due = has_forced_ || (left_ <= 0 && is_reasoning());
    return is_due && closed_ < closing_.size() ? std::optional(closing_[closed_]) : std::nullopt;
  }

  void accept(TokenId token) {
    has_forced_ |= forced().has_value();
    if (closed_ < closing_.size())
      closed_ = token == closing_[closed_] ? closed_ + 1 : token == closing_[0];
    left_ -= is_reasoning();
    parser_->push(token);
  }

 private:
  bool is_reasoning() const { return parser_->channel() == OutputParser::Channel::kReasoning; }

  int64_t left_;
  const std::vector<TokenId> closing_;
  const std::unique_ptr<OutputParser> parser_;
  size_t closed_ = 0;  // how much of the closing the latest tokens are
  bool has_forced_ = false;
};

struct ReplyConstraint final : TokenConstraint {
  explicit ReplyConstraint(Tokenizer its_tokenizer) : tokenizer(std::move(its_tokenizer)) {}

  bool allows(TokenId token) override {
    if (budget && budget->forced()) return token == budget->forced();
    if (!matcher) return true;
    return std::ranges::count(stop_tokens, token) > 0 ? matcher->may_end(state)
                                                      : after(token) != GrammarMatcher::kDead;
  }

  void accept(TokenId token) override {
    if (budget) budget->accept(token);
    if (matcher) state = after(token);
  }

  GrammarMatcher::State after(TokenId token) const {
    if (!tokenizer.is_text(token)) return matcher->step(state, kFirstControl + token);
    GrammarMatcher::State next = state;
    for (const unsigned char byte : tokenizer.bytes(token)) next = matcher->step(next, byte);
    return next;
  }

  const Tokenizer tokenizer;
  std::vector<TokenId> stop_tokens;
  std::optional<ThinkingBudget> budget;
  std::unique_ptr<GrammarMatcher> matcher;
  GrammarMatcher::State state = GrammarMatcher::kDead;
};

}  // namespace

std::unique_ptr<TokenConstraint> constrain_reply(const ChatFormat& format,
                                                 const Tokenizer& tokenizer, const Chat& chat,
                                                 std::vector<TokenId> stop_tokens,
                                                 std::optional<int64_t> thinking_budget,
                                                 std::vector<std::string>& warnings) {
  const std::vector<const Tool*> tools = chat.all_tools();
  const bool has_grammar =
      chat.response_format || (chat.tool_choice != ToolChoice::kAuto && !tools.empty());
  if (!has_grammar &&
      std::ranges::any_of(tools, [](const Tool* t) { return is_strict(&t->function()); })) {
    warnings.emplace_back("tools: strict is enforced only where tool_choice demands a call");
  }
  if (has_grammar && chat.partial_reply) {
    throw BadInput("{}: cannot be enforced on a reply that is continued. Leave one of them out.",
                   chat.response_format ? "response_format" : "tool_choice");
  }
  if (!has_grammar && !thinking_budget) return nullptr;

  const ReplyShape shape(format, tokenizer, chat);
  auto constraint = std::make_unique<ReplyConstraint>(tokenizer);
  constraint->stop_tokens = std::move(stop_tokens);
  if (const ReplyShape::Frame frame = shape.frame(); thinking_budget && frame.has_reasoning) {
    constraint->budget.emplace(*thinking_budget, shape.encode(frame.before_answer),
                               format.parser(chat, tokenizer));
  }
  if (has_grammar) {
    constraint->matcher = ReplyGrammar(shape, chat, warnings).matcher();
    constraint->state = constraint->matcher->start();
  }
  return constraint;
}

}  // namespace longskim
