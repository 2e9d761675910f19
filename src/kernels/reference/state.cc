// Rounding rows to their stored width, filing them, and pooling them.
#include <cstring>

#include "kernels/reference/block_scales.h"
#include "kernels/reference/ngrams.h"
#include "kernels/reference/reference.h"
#include "kernels/reference/row_values.h"

namespace longskim::reference {
namespace {

using host::row_of;

void encode_bf16(const float* values, int64_t count, uint8_t* row) {
  for (int64_t i = 0; i < count; ++i) store_unaligned(row + 2 * i, to_bf16(values[i]));
}

void encode_int8(const float* values, int64_t count, uint8_t* row) {
  const Quantizer quantizer(values, count, 127);
  for (int64_t i = 0; i < count; ++i) row[i] = static_cast<uint8_t>(quantizer.code(values[i]));
  store_unaligned(row + count, quantizer.scale);
}

void encode_fp8(const RowFormat& format, const float* values, uint8_t* row) {
  const int64_t narrow = format.width - format.tail;
  uint8_t* scales = row + narrow + 2 * format.tail;
  for (int64_t first = 0; first < narrow; first += kFp8Run, ++scales) {
    const int64_t count = std::min(kFp8Run, narrow - first);
    *scales = fp8_scale(largest_size(values + first, count));
    for (int64_t i = first; i < first + count; ++i) {
      row[i] = Fp8::encode(values[i] / from_e8m0(*scales));
    }
  }
  encode_bf16(values + narrow, format.tail, row + narrow);
}

void encode_fp4(const float* values, int64_t count, uint8_t* row) {
  const float largest = largest_size(values, count);
  uint8_t* scales = row + count / 2;
  for (int64_t first = 0; first < count; first += kFp4Block, ++scales) {
    *scales = fp4_scale(largest_size(values + first, kFp4Block), largest);
    const float scale = from_e8m0(*scales);
    for (int64_t i = first; i < first + kFp4Block; i += 2) {
      row[i / 2] = Fp4::encode(values[i] / scale) | Fp4::encode(values[i + 1] / scale) << 4;
    }
  }
}

void encode_fine_fp4(const float* values, int64_t count, uint8_t* row) {
  uint8_t* scales = row + count / 2;
  for (int64_t first = 0; first < count; first += kFineFp4Run, ++scales) {
    *scales = fine_fp4_scale(largest_size(values + first, kFineFp4Run));
    const float scale = Fp8::decode(*scales);
    for (int64_t i = first; i < first + kFineFp4Run; i += 2) {
      row[i / 2] = Fp4::encode(values[i] / scale) | Fp4::encode(values[i + 1] / scale) << 4;
    }
  }
}

}  // namespace

void encode_row(const RowFormat& format, const float* values, uint8_t* row) {
  switch (format.encoding) {
    case RowEncoding::kF32:
      std::memcpy(row, values, 4 * format.width);
      return;
    case RowEncoding::kBf16:
      return encode_bf16(values, format.width, row);
    case RowEncoding::kInt8:
      return encode_int8(values, format.width, row);
    case RowEncoding::kFp8:
      return encode_fp8(format, values, row);
    case RowEncoding::kFp4:
      return encode_fp4(values, format.width, row);
    case RowEncoding::kFineFp4:
      return encode_fine_fp4(values, format.width, row);
  }
}

void decode_row(const RowFormat& format, const uint8_t* row, float* values) {
  for (int i = 0; i < format.width; ++i) values[i] = row_value(format, row, i);
}

void run(const ops::Encode& op, const Context& /*context*/, int64_t row) {
  encode_row(op.format, row_of(op.x, row), row_of<uint8_t>(op.out, row));
}

void run(const ops::Append& op, const Context& /*context*/, int64_t row) {
  const host::Token token(op.batch, row);
  if ((token.position + 1) % op.log.stride != 0) return;
  for (int64_t head = 0; head < op.log.heads; ++head) {
    encode_row(op.log.format, row_of(op.x, row) + head * op.log.format.width,
               host::log_row(op.log, token.chunk, head, token.position / op.log.stride));
  }
}

void run(const ops::Remember& op, const Context& /*context*/, int64_t row) {
  const host::Token token(op.batch, row);
  const Carry& ring = op.history.ring;
  // When a draft is committed, its chunk is shorter than the rows that were kept for it.
  const int64_t later_rows = token.chunk.first_row + token.chunk.rows - 1 - row;
  if (!token.chunk.updates_carries || later_rows < 0 || later_rows >= ring.rows) return;
  std::memcpy(host::carry_row(ring, token.chunk, token.position % ring.rows),
              row_of<uint8_t>(op.history.fresh, row), encoded_bytes(ring.format));
}

void run(const ops::Previous& op, const Context& /*context*/, int64_t row) {
  const host::Token token(op.batch, row);
  float* out = row_of(op.out, row);
  if (token.position == 0) return void(std::fill_n(out, op.out.cols, 0.0F));
  std::copy_n(host::history_row<float>(op.history, token.chunk, token.position - 1), op.out.cols,
              out);
}

void run(const ops::NgramRows& op, const Context& context, int64_t row) {
  const NgramTables tables{context.matrix(op.classes).values, context.matrix(op.hashing).values};
  for (int column = 0; column < op.out.cols; ++column) {
    row_of<int32_t>(op.out, row)[column] = ngram_row(op, tables, row, column);
  }
}

void run(const ops::Pool& op, const Context& context, int64_t row) {
  const host::Token token(op.batch, row);
  const int64_t width = op.out.cols;
  float* out = row_of(op.out, row);
  std::fill_n(out, width, 0.0F);
  if ((token.position + 1) % op.ratio != 0) return;

  const int64_t part = op.history.ring.format.width / 2;
  const int64_t own_group = token.position + 1 - op.ratio;
  const int64_t first = part > width ? std::max<int64_t>(own_group - op.ratio, 0) : own_group;
  constexpr int64_t kChannels = 64;
  for (int64_t channel = 0; channel < width; channel += kChannels) {
    const int64_t channels = std::min(kChannels, width - channel);
    const auto for_each_slot = [&](const auto& visit) {
      for (int64_t position = first; position <= token.position; ++position) {
        const int64_t col = (position >= own_group ? part - width : 0) + channel;
        const float* slot = host::history_row<float>(op.history, token.chunk, position) + col;
        const float* bias = context.vector(op.position_bias) + position % op.ratio * part + col;
        for (int64_t i = 0; i < channels; ++i) visit(i, slot[i], slot[part + i] + bias[i]);
      }
    };
    float top[kChannels];
    float total[kChannels] = {};
    std::fill_n(top, kChannels, -INFINITY);
    for_each_slot([&](int64_t i, float /*value*/, float gate) { top[i] = std::max(top[i], gate); });
    for_each_slot([&](int64_t i, float value, float gate) {
      const float weight = std::exp(gate - top[i]);
      total[i] += weight;
      out[channel + i] += weight * value;
    });
    for (int64_t i = 0; i < channels; ++i) out[channel + i] /= total[i];
  }
}

}  // namespace longskim::reference
