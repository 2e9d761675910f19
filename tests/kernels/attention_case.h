// Random inputs of an Attend, for any back end.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "rig.h"

namespace longskim {

struct AttentionShape {
  RowFormat format;
  int64_t heads = 4;
  int64_t log_heads = 1;  // 0 for no log
  int64_t value_width = format.width;
  bool own_values = false;
  int64_t stride = 1;
  int64_t keep = 0;  // 0 for no selection
  int64_t window = 0;
  bool sinks = false;
  float spread = 1;  // of the scores
  int64_t tokens = 300;
  int64_t first_query = 0;     // earlier tokens cannot attend
  int64_t rows_per_page = 48;  // so that segments and pages end in different places
  float (*entry)(float random, int64_t col) = nullptr;  // of queries and rows, if not just random
};

// One sequence's state and queries, of which any run of tokens can attend.
class Attention {
 public:
  Attention(Random& random, const AttentionShape& shape)
      : shape_(shape),
        width_(shape.format.width),
        scale_(shape.spread / std::sqrt(width_)),
        queries_(random_floats(random, (shape.tokens - shape.first_query) * shape.heads * width_)),
        keys_(random_floats(random, shape.tokens / shape.stride * shape.log_heads * width_)),
        values_(shape.own_values ? random_floats(random, std::ssize(keys_)) : keys_),
        recent_(random_floats(random, shape.window > 0 ? shape.tokens * width_ : 0)),
        sinks_(random_floats(random, shape.heads, 3)) {
    for (Floats* rows : {&queries_, &keys_, &values_, &recent_}) {
      for (size_t i = 0; shape.entry && i < rows->size(); ++i) {
        (*rows)[i] = shape.entry((*rows)[i], i % width_);
      }
    }
    for (int64_t token = shape.first_query; shape.keep > 0 && token < shape.tokens; ++token) {
      const int64_t end = std::ssize(selection_) + shape.keep;
      const int64_t visible = (token + 1) / shape.stride;
      for (int32_t row = 0; row < visible; ++row) {
        if (random.below(visible - row) < end - std::ssize(selection_)) selection_.push_back(row);
      }
      selection_.resize(end, -1);
    }
  }

  // An error in a score is the same relative error in its value's weight.
  double bound() const { return kRounding * largest_value() * (1 + largest_score() / 4); }

  // For products of bf16. Rounding a weight moves it by up to 2^-8. Rounding a query moves a score
  // by independent errors, whose sum is about that share of a typical score.
  double bf16_bound() const {
    return 0x1p-8 * largest_value() * (1 + largest_score() / std::sqrt(width_));
  }

  // For products of 16-bit whole numbers, where a typical entry of 576 is about 2^10.
  double int16_bound() const { return bf16_bound() / 8; }

  // Files the logs' rows, by default in pages of their own.
  void load(Rig& rig, int64_t offset = 0, Address pages = Address::kNull) {
    rig_ = &rig;
    op_ = {.queries = rig.tensor(queries_, shape_.heads * width_),
           .heads = shape_.heads,
           .scale = scale_,
           .sinks = shape_.sinks ? rig.vector(sinks_) : Weight{}};
    if (shape_.keep > 0) op_.selection = rig.ids(selection_, shape_.keep);
    if (shape_.window > 0) {
      const RowFormat format{
          shape_.format.encoding == RowEncoding::kF32 ? RowEncoding::kF32 : RowEncoding::kBf16,
          width_};
      op_.window = {{format, shape_.window, 64},
                    rig.blank(shape_.tokens, encoded_bytes(format), Element::kByte)};
      rig.run(ops::Encode{rig.tensor(recent_, width_), format, op_.window.fresh});
    }
    if (shape_.log_heads == 0) return;
    op_.keys =
        op_.values = {shape_.format, shape_.log_heads, shape_.stride, shape_.rows_per_page, offset};
    if (shape_.own_values) {
      op_.values.offset += shape_.log_heads * shape_.rows_per_page * encoded_bytes(shape_.format);
    }
    Log padded = op_.values;  // as in a model's pages
    const int64_t bytes = padded.heads * padded.rows_per_page * encoded_bytes(padded.format);
    padded.offset += round_up(bytes, Buffer::kAlignment) - bytes;
    pages_ = pages == Address::kNull ? rig.pages(padded, shape_.tokens / shape_.stride) : pages;
    rig.fill(op_.keys, pages_, keys_);
    if (shape_.own_values) rig.fill(op_.values, pages_, values_);
  }

  // The tokens from `first` on, as a batch of chunks of `chunk` tokens that each has its own ring.
  Floats attend(int64_t first, int64_t count, int64_t chunk = INT32_MAX) const {
    ops::Attend op = op_;
    std::vector<ChunkInfo> chunks;
    for (int64_t position = first; position < first + count; position += chunk) {
      chunks.push_back({.rows = std::min(chunk, first + count - position),
                        .position = position,
                        .carries = ring_at(position),
                        .page_table = pages_});
    }
    op.batch = rig_->batch(chunks);
    op.queries = op.queries.row_range(first - shape_.first_query, count);
    if (op.selection) op.selection = op.selection.row_range(first - shape_.first_query, count);
    if (op.window) op.window.fresh = op.window.fresh.row_range(first, count);
    op.out = rig_->blank(count, out_cols());
    rig_->run(op);
    return rig_->read(op.out);
  }

  int64_t out_cols() const { return shape_.heads * shape_.value_width; }

 private:
  double largest_value() const {
    float largest = 0;
    for (const Floats* rows : {&values_, &recent_}) {
      for (size_t i = 0; i < rows->size(); ++i) {
        if (i % width_ < shape_.value_width) largest = std::max(largest, std::fabs((*rows)[i]));
      }
    }
    return largest;
  }
  double largest_score() const {
    return scale_ * longest_row(queries_, width_) *
           std::max(longest_row(keys_, width_), longest_row(recent_, width_));
  }

  Address ring_at(int64_t position) const {
    if (!op_.window) return Address::kNull;
    const Carry& ring = op_.window.ring;
    const Address carries = rig_->memory(ring.offset + ring.rows * encoded_bytes(ring.format));
    if (position == 0) return carries;
    rig_->run(
        ops::Remember{rig_->batch({{.rows = position, .carries = carries, .updates_carries = 1}}),
                      {ring, op_.window.fresh.row_range(0, position)}});
    return carries;
  }

  AttentionShape shape_;
  int64_t width_;
  float scale_;
  Floats queries_, keys_, values_, recent_, sinks_;
  Ids selection_;
  Rig* rig_ = nullptr;
  ops::Attend op_;
  Address pages_ = Address::kNull;
};

}  // namespace longskim
