#include <numeric>

#include "kernels/reference/reference.h"

namespace longskim::reference {
namespace {

using host::row_of;

std::vector<float> decoded(const RowFormat& format, const uint8_t* row) {
  std::vector<float> values(format.width);
  decode_row(format, row, values.data());
  return values;
}

double dot(const std::vector<float>& a, const float* b) {
  return std::inner_product(a.begin(), a.end(), b, 0.0, std::plus<>(), std::multiplies<double>());
}

// Softmax attention of one head, taking in one key at a time.
class RunningAttention {
 public:
  RunningAttention(int64_t value_width, const float* sink)
      : top_(sink ? *sink : -INFINITY), total_(sink ? 1 : 0), sum_(value_width) {}

  void add(double score, const std::vector<float>& value) {
    const double top = std::max(top_, score);
    const double fade = std::exp(top_ - top);
    const double weight = std::exp(score - top);
    for (size_t i = 0; i < sum_.size(); ++i) sum_[i] = sum_[i] * fade + weight * value[i];
    total_ = total_ * fade + weight;
    top_ = top;
  }

  double log_total() const { return top_ + std::log(total_); }

  void write(float* out) const {
    for (const double sum : sum_) *out++ = total_ == 0 ? 0 : sum / total_;
  }

 private:
  double top_;
  double total_;
  std::vector<double> sum_;
};

}  // namespace

void run(const ops::Select& op, const Context& /*context*/, int64_t row) {
  const host::Token token(op.batch, row);
  const int64_t width = op.keys.format.width;
  const int64_t heads = op.head_weights.cols;
  std::vector<float> queries(row_of(op.queries, row), row_of(op.queries, row) + heads * width);
  for (int64_t head = 0; op.keys.format.encoding != RowEncoding::kF32 && head < heads; ++head) {
    const std::span query(&queries[head * width], width);
    const Quantizer quantizer(query.data(), width, 63);
    for (float& value : query) value = quantizer.rounded(value);
  }

  const auto score_of_key = [&](int64_t index) {
    const auto key = decoded(op.keys.format, host::log_row(op.keys, token.chunk, 0, index));
    double score = 0;
    for (int64_t head = 0; head < heads; ++head) {
      score += row_of(op.head_weights, row)[head] * std::max(0.0, dot(key, &queries[head * width]));
    }
    return static_cast<float>(score);
  };

  std::vector<uint64_t> ranks(host::ranked_count(op, token.visible_rows(op.keys)));
  for (int32_t i = 0; i < std::ssize(ranks); ++i) {
    if (!host::ranks_blocks(op)) {
      const int32_t key = op.pool ? host::key_in_pool(op, row, i) : i;
      const float score = score_of_key(key);
      if (op.scores) row_of(op.scores, row)[key] = score;
      ranks[i] = rank_key(score, key);
    } else if (i + 1 == std::ssize(ranks)) {
      ranks[i] = rank_key(INFINITY, i);
    } else {
      for (int64_t key = i * op.block; key < (i + 1) * op.block; ++key) {
        ranks[i] = std::max(ranks[i], rank_key(score_of_key(key), i));
      }
    }
  }
  std::ranges::sort(ranks, std::greater<>());
  ranks.resize(std::min<size_t>(ranks.size(), op.out.cols));

  int32_t* out = row_of<int32_t>(op.out, row);
  std::fill_n(out, op.out.cols, -1);
  std::sort(out, std::transform(ranks.begin(), ranks.end(), out, index_of));
}

void run(const ops::Attend& op, const Context& context, int64_t row) {
  const host::Token token(op.batch, row);
  const int64_t value_width = op.out.cols / op.heads;
  for (int64_t head = 0; head < op.heads; ++head) {
    const float* query = row_of(op.queries, row) + head * (op.queries.cols / op.heads);
    RunningAttention attention(value_width, op.sinks ? context.vector(op.sinks) + head : nullptr);
    const auto add_log_row = [&](int64_t index) {
      const auto read = [&](const Log& log) {
        const int64_t log_head = head / (op.heads / log.heads);
        return decoded(log.format, host::log_row(log, token.chunk, log_head, index));
      };
      attention.add(op.scale * dot(read(op.keys), query), read(op.values));
    };

    if (op.selection) {
      for (const int32_t index : host::selected_rows(op.selection, row)) add_log_row(index);
    } else if (op.keys) {
      for (int64_t index = 0; index < token.visible_rows(op.keys); ++index) add_log_row(index);
    }
    const host::Window window(op, token.chunk, token.position);
    for (int64_t position = window.first; position < window.end; ++position) {
      const auto both =
          decoded(op.window.ring.format, host::history_row(op.window, token.chunk, position));
      attention.add(op.scale * dot(both, query), both);
    }
    attention.write(row_of(op.out, row) + head * value_width);
    if (op.log_totals) row_of(op.log_totals, row)[head] = attention.log_total();
  }
}

}  // namespace longskim::reference
