#include "analysis/plan/inventory.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/plan/work.h"
#include "analysis/released_tensors.h"
#include "base/units.h"
#include "engine/survey.h"
#include "kernels/op_stage.h"
#include "models/unread_weights.h"

namespace longskim {
namespace {

// Adds up parts by name, and keeps the sum's terms, as in "3 × 288 B ÷ 2 + 288 B".
class Tally {
 public:
  void add(const std::string& name, double bytes, const std::string& term) {
    auto kind = std::ranges::find(kinds_, name, &Kind::name);
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {name});
    kind->bytes += bytes;
    ++kind->terms[term];
  }

  std::vector<Amount> amounts() const {
    std::vector<Amount> amounts;
    for (const Kind& kind : kinds_) {
      std::vector<std::string> terms;
      terms.reserve(kind.terms.size());
      for (const auto& [term, count] : kind.terms)
        terms.push_back(fmt::format("{} × {}", format_count(count), term));
      amounts.push_back({kind.name, kind.bytes, fmt::format("{}", fmt::join(terms, " + "))});
    }
    return amounts;
  }

 private:
  struct Kind {
    std::string name;
    double bytes = 0;
    std::map<std::string, int64_t> terms;
  };

  std::vector<Kind> kinds_;
};

std::vector<Op> ops_with_draft(const Model& model) {
  std::vector<Op> ops = ops_of_step(model, 1, 1);
  const std::vector<Op> draft = ops_of_draft(model);
  ops.insert(ops.end(), draft.begin(), draft.end());
  return ops;
}

template <class Kind>
std::vector<Kind> each_of(const std::vector<Op>& ops) {
  std::vector<Kind> found;
  for (const Op& op : ops) {
    if (const auto* one = std::get_if<Kind>(&op)) found.push_back(*one);
  }
  return found;
}

int64_t value_width(const ops::Attend& op) { return op.out.cols / op.heads; }

std::string name_of_layer(const ops::Attend& op, bool keeps, bool searches) {
  if (!op.keys) return "window only";
  return fmt::format("{}{}{}{}", op.selection ? "sparse" : "dense",
                     op.keys.stride > 1 ? fmt::format(" {}:1", op.keys.stride) : "",
                     keeps ? "" : ", shared rows",
                     op.selection && !searches ? ", shared selection" : "");
}

}  // namespace

double total_bytes(const std::vector<Amount>& amounts) {
  double bytes = 0;
  for (const Amount& amount : amounts) bytes += amount.bytes;
  return bytes;
}

std::vector<Amount> weights_by_kind(const Model& model, const Config& config) {
  const TensorTable& table = model.tensors();
  std::vector<bool> is_expert(table.entries.size());
  for (const auto& op : each_of<ops::ExpertMatmul>(ops_of_step(model, 1, 1))) {
    std::fill_n(is_expert.begin() + op.weights.first.id, op.weights.count, true);
  }
  enum Kind { kShared, kVocabulary, kExperts, kTables, kDrafts, kUnread };
  std::vector<Amount> kinds = {{"shared by every token"}, {"embedding and head"},
                               {"routed experts"},        {"n-gram tables"},
                               {"draft layers"},          {"never read"}};
  for (size_t id = 0; id < table.entries.size(); ++id) {
    const TensorEntry& entry = table.entries[id];
    const Kind kind = id >= table.first_draft_entry          ? kDrafts
                      : is_expert[id]                        ? kExperts
                      : entry.stays_on_host                  ? kTables
                      : entry.shape[0] == model.vocabulary() ? kVocabulary
                                                             : kShared;
    for (const NamedTensorHeader& tensor : released_tensors(entry))
      kinds[kind].bytes += tensor.bytes();
  }
  kinds[kUnread].bytes = unread_bytes(config);
  std::erase_if(kinds, [](const Amount& kind) { return kind.bytes == 0; });
  return kinds;
}

std::vector<Amount> logs_by_kind(const Model& model) {
  Tally tally;
  std::set<int64_t> seen;
  const auto add = [&](const std::string& name, const Log& log, int64_t row_bytes) {
    tally.add(name, 1.0 * log.heads * row_bytes / log.stride,
              fmt::format("{}{} B{}", log.heads > 1 ? fmt::format("{} × ", log.heads) : "",
                          format_count(row_bytes),
                          log.stride > 1 ? fmt::format(" ÷ {}", log.stride) : ""));
  };
  const std::vector<Op> ops = ops_with_draft(model);
  for (const auto& op : each_of<ops::Attend>(ops)) {
    if (!op.keys || !seen.insert(op.keys.offset).second) continue;
    const RowFormat& row = op.keys.format;
    if (op.values != op.keys) {
      add("keys", op.keys, encoded_bytes(row));
      add("values", op.values, encoded_bytes(op.values.format));
      continue;
    }
    const int64_t others = row.width - value_width(op);
    const int64_t latent = encoded_bytes(others ? RowFormat{row.encoding, value_width(op)} : row);
    add("latents", op.keys, latent);
    if (others > 0) {
      add(fmt::format("their other {} values", others), op.keys, encoded_bytes(row) - latent);
    }
  }
  for (const auto& op : each_of<ops::Select>(ops)) {
    if (seen.insert(op.keys.offset).second)
      add("index keys", op.keys, encoded_bytes(op.keys.format));
  }
  return tally.amounts();
}

std::vector<Amount> carries_by_kind(const Model& model) {
  const std::vector<Op> ops = ops_with_draft(model);
  std::map<int64_t, const char*> names;  // by offset
  for (const auto& op : each_of<ops::Attend>(ops)) {
    if (op.window) names[op.window.ring.offset] = "windows";
  }
  for (const auto& op : each_of<ops::DeltaRule>(ops))
    names[op.state.offset] = "delta-rule matrices";
  for (const auto& op : each_of<ops::ShortConvolution>(ops))
    names[op.history.ring.offset] = "convolution tails";
  for (const auto& op : each_of<ops::Pool>(ops))
    names[op.history.ring.offset] = "unfinished groups";

  Tally tally;
  for (const Carry& carry : model.state().carries()) {
    const int64_t row_bytes = encoded_bytes(carry.format);
    tally.add(names.try_emplace(carry.offset, "last tokens").first->second, carry.rows * row_bytes,
              fmt::format("{} × {} B", format_count(carry.rows), format_count(row_bytes)));
  }
  return tally.amounts();
}

std::vector<Amount> logs_in_other_designs(const Model& model, const Config& config) {
  const std::vector<Op> ops = ops_with_draft(model);
  const auto attention = each_of<ops::Attend>(ops);
  const int64_t layers = std::ssize(attention) + std::ranges::count_if(ops, is<ops::DeltaRule>);
  const int64_t width = text_config(config).size("hidden_size");
  std::vector<Amount> designs = {
      {"plain multi-head attention", 4.0 * layers * width,
       fmt::format("{} layers × 2 × {} × 2 B", layers, format_count(width))}};
  if (attention.empty() || attention[0].values != attention[0].keys) return designs;

  const int64_t latent = value_width(attention[0]);
  designs.push_back({"a latent in every layer", 2.0 * layers * latent,
                     fmt::format("{} layers × {} × 2 B", layers, latent)});
  std::set<int64_t> sources, ratios;
  for (const auto& op : attention) {
    if (!op.keys) continue;
    sources.insert(op.keys.offset);
    ratios.insert(op.keys.stride);
  }
  const int64_t count = std::ssize(sources);
  for (const int64_t ratio : ratios) {
    if (count == layers && ratio == 1) continue;
    designs.push_back({fmt::format("{} sources, all at {}:1", count, ratio),
                       2.0 * count * latent / ratio,
                       fmt::format("{} × {} × 2 B ÷ {}", count, latent, ratio)});
  }
  return designs;
}

std::vector<LayerKind> layer_kinds(const Model& model, int64_t context) {
  std::vector<LayerKind> kinds;
  const auto count = [&](const LayerKind& layer) {
    const auto like = std::ranges::find_if(kinds, [&](const LayerKind& kind) {
      return kind.name == layer.name && kind.scored == layer.scored;
    });
    like == kinds.end() ? kinds.push_back(layer) : void(++like->layers);
  };
  std::set<int64_t> kept;
  std::vector<ops::Select> searches;  // since the last layer's attention
  for (const Op& op : ops_of_step(model, 1, 1)) {
    if (is<ops::DeltaRule>(op)) count({"delta rule"});
    if (const auto* search = std::get_if<ops::Select>(&op)) searches.push_back(*search);
    const auto* attend = std::get_if<ops::Attend>(&op);
    if (!attend) continue;
    const bool keeps = attend->keys && kept.insert(attend->keys.offset).second;
    LayerKind layer{.name = name_of_layer(*attend, keeps, !searches.empty()),
                    .kept = keeps ? context / attend->keys.stride : 0,
                    .attended = attended_rows(*attend, context),
                    .window = window_rows(*attend, context)};
    for (const ops::Select& search : searches) layer.scored += scored_rows(search, context);
    searches.clear();
    count(layer);
  }
  return kinds;
}

}  // namespace longskim
