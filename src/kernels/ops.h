// Every operation that a model is made of, as plain data. kernels/reference/ defines what each
// computes. Tensors are float32 with a row for each token, unless a comment says otherwise.
// Ops can be compared, so that a GPU knows a step that it has run before.
#pragma once

#include <variant>

#include "kernels/activation.h"
#include "kernels/tensor.h"

namespace longskim::ops {

// ---- Moving rows

struct Clear {
  Tensor out;

  bool operator==(const Clear&) const = default;
};

struct Copy {
  Tensor x, out;  // any element type

  bool operator==(const Copy&) const = default;
};

// out[r] = x[picks[r]]
struct PickRows {
  Tensor x, picks, out;

  bool operator==(const PickRows&) const = default;
};

// out[r] = table[ids[r]]. An int32 `out` reads a table of ids.
struct Lookup {
  Weight table;
  Tensor ids, out;

  bool operator==(const Lookup&) const = default;
};

// ---- Products with weights

// x and out are cut into `groups` equal pieces. Piece g of out is piece g of x times the weight's
// rows from first_row + g * group_rows on.
struct Matmul {
  Weight weight;
  Tensor x, out;
  int64_t groups = 1;
  int64_t group_rows = 0;
  int64_t first_row = 0;
  bool keep_float32 = false;  // never round x, even in `fast`

  bool operator==(const Matmul&) const = default;
};

// The transpose: piece g of out is the sum of the weight's rows from g * group_rows on, weighted by
// piece g of x. Only the first `depth` values of each piece of x are used, and only the first
// weight.cols of each piece of out are written.
struct MatmulTransposed {
  Weight weight;
  Tensor x, out;
  int64_t groups, group_rows, depth;

  bool operator==(const MatmulTransposed&) const = default;
};

// Row r * k + j of out is expert choices[r, j] times row r of x, or times row r * k + j if x has
// that many.
struct ExpertMatmul {
  WeightBank weights;
  Tensor choices;  // [rows, k] int32
  Tensor x, out;

  bool operator==(const ExpertMatmul&) const = default;
};

// ---- Within a row

// Each run of `width` values becomes scale · weight ⊙ v / sqrt(mean(v²) + eps) + bias, where v is
// the run, less its mean if `center`. Weight and bias are optional. May work in place.
struct Norm {
  Tensor x, out;
  int64_t width;
  float eps;
  Weight weight, bias;
  float scale = 1;
  bool center = false;

  bool operator==(const Norm&) const = default;
};

// out += x
struct Add {
  Tensor x, out;

  bool operator==(const Add&) const = default;
};

// May work in place.
struct Glu {
  Tensor gate, value, out;
  Activation activation;

  bool operator==(const Glu&) const = default;
};

// x holds n runs of `width` values and out holds m: out_j = Σ_i weights[j * n + i] · x_i.
struct Mix {
  Tensor x, weights, out;
  int64_t width;

  bool operator==(const Mix&) const = default;
};

// In place, over each row.
struct Softmax {
  Tensor x;

  bool operator==(const Softmax&) const = default;
};

// The coefficients of a hyper-connection over n streams, from its projection z: [rows, n (n + 2)].
// They are two ops, since a sublayer has to wait only for this quick one, which reads z's first n.
struct ReadGates {
  Tensor z;
  Weight scale, base;
  Tensor out;  // [rows, n]: Mix weights that make a sublayer's input
  float eps;

  bool operator==(const ReadGates&) const = default;
};

struct WriteGates {
  Tensor z;
  Weight scale, base;
  Tensor out;  // [rows, n (n + 1)]: Mix weights over the n streams and the sublayer's output
  int64_t sinkhorn_rounds;
  float eps;

  bool operator==(const WriteGates&) const = default;
};

// x holds n streams, and `found` a key for each and then one value. Each stream gains the value,
// gated by how well it matches its key; see reference::memory_gate.
struct AddMemory {
  Tensor x, found;
  Weight x_gains, key_gains;
  float eps;

  bool operator==(const AddMemory&) const = default;
};

// out[r] = (cos, sin) of (position + shift) · frequency, for each frequency.
struct Angles {
  Batch batch;
  Weight frequencies;
  Tensor out;
  int64_t shift = 0;

  bool operator==(const Angles&) const = default;
};

enum class Pairing { kAdjacent, kSplit };  // (2i, 2i + 1), or (i, i + pairs)

// Turns the last angles.cols values of each head, or the first if `leading`, in place.
struct Rotate {
  Tensor x, angles;
  int64_t head_width;
  Pairing pairing;
  bool inverse = false;
  bool leading = false;

  bool operator==(const Rotate&) const = default;
};

// The orthogonal Walsh-Hadamard transform of each run of `width` values, in place.
struct Hadamard {
  Tensor x;
  int64_t width;  // a power of two

  bool operator==(const Hadamard&) const = default;
};

// ---- Routing

enum class Scoring { kSigmoid, kSqrtSoftplus };

// Turns a router's output into positive scores, in place.
struct ScoreExperts {
  Tensor x;
  Scoring scoring;

  bool operator==(const ScoreExperts&) const = default;
};

// The k largest of scores + bias, ties to the lower id. The experts are cut into equal `groups`,
// and only the `open_groups` whose two largest add up to the most may be chosen from.
struct ChooseExperts {
  Tensor scores;
  Weight bias;
  Tensor choices;  // [rows, k] int32
  int64_t groups = 1;
  int64_t open_groups = 1;

  static constexpr int64_t kMaxGroups = 32;

  bool operator==(const ChooseExperts&) const = default;
};

// Sorts each row of choices, so that experts are summed in id order, and gives each its share:
// scale · score, over the sum of the chosen scores if `normalize`.
struct ShareExperts {
  Tensor scores, choices, shares;
  float scale;
  bool normalize;

  bool operator==(const ShareExperts&) const = default;
};

// ---- Writing state

struct Encode {
  Tensor x;
  RowFormat format;
  Tensor out;  // [rows, encoded_bytes(format)] bytes

  bool operator==(const Encode&) const = default;
};

// Files row r, [heads × width], if its token is the last of a stride.
struct Append {
  Batch batch;
  Tensor x;
  Log log;

  bool operator==(const Append&) const = default;
};

// Moves fresh rows into the ring, in chunks that update carries. Comes after the history's readers.
struct Remember {
  Batch batch;
  History history;

  bool operator==(const Remember&) const = default;
};

// ---- Along the sequence

// The float32 row of the token before each, or zeros at the start.
struct Previous {
  Batch batch;
  History history;
  Tensor out;

  bool operator==(const Previous&) const = default;
};

// The rows of a table that the n-grams ending at each token hash to. The columns are an equal run
// for each n, from 2 to N = ids.ring.rows + 1. The hash is the xor of class · multiplier over the
// tokens, and each column has a range of rows to itself.
struct NgramRows {
  Batch batch;
  History ids;      // int32
  Weight classes;   // int64, by token id
  Weight hashing;   // int64: N multipliers, latest token first, then the bounds of those ranges
  int32_t padding;  // the token id before the start
  Tensor out;       // int32

  bool operator==(const NgramRows&) const = default;
};

// out = silu(Σ_j taps[j] ⊙ the row taps.rows - 1 - j tokens back). Rows before the start are zero.
struct ShortConvolution {
  Batch batch;
  History history;
  Weight taps;  // [taps, channels]
  Tensor out;

  bool operator==(const ShortConvolution&) const = default;
};

// In place, with z = x + bias and r = exp(log_rate[head]): exp(lower_bound · σ(r z)), or
// exp(-r · softplus(z)) if lower_bound is 0.
struct Decay {
  Tensor x;
  Weight bias, log_rate;
  int64_t heads;
  float lower_bound;

  bool operator==(const Decay&) const = default;
};

// For each head's matrix S and each token in turn:
//   S ← diag(decay) S;  S ← S + k (σ(strength) (v - Sᵀk))ᵀ;  out = Sᵀq.
// The carry is written back in chunks that update carries.
struct DeltaRule {
  Batch batch;
  Tensor q, k, v, decay;  // [rows, heads × width]
  Tensor strength;        // [rows, heads]
  Carry state;            // [heads × width, width]
  Tensor out;

  bool operator==(const DeltaRule&) const = default;
};

// At the last token of each group of `ratio`, a softmax-weighted mean of the group's values,
// channel by channel. Other rows become zero. A history row is [values | gates], and gates get
// position_bias[position % ratio]. If those parts are twice as wide as out, groups overlap: a group
// gives its second halves to its own mean, and its first halves to the next.
struct Pool {
  Batch batch;
  History history;
  Weight position_bias;
  int64_t ratio;
  Tensor out;

  bool operator==(const Pool&) const = default;
};

// Scores each visible key as Σ_h head_weights[h] · max(0, queries_h · key), and keeps the best
// out.cols, ties to the lower index. Against keys that are not float32, each query head is first
// rounded to 7 bits, which keeps every instruction set's byte products exact.
struct Select {
  Batch batch;
  Tensor queries, head_weights;
  Log keys;
  Tensor out;  // int32 row numbers, ascending, then -1 where there are too few

  // Keys may be taken in blocks of consecutive ones. With no pool, blocks are then chosen instead
  // of keys, each by its best score, and the newest always. A pool is such a choice of blocks, and
  // only their keys are scored.
  int64_t block = 1;
  Tensor pool{};

  // Optional, on the CPU: the score of each key that was ranked, in the column of its row number.
  Tensor scores{};

  bool operator==(const Select&) const = default;
};

// Softmax attention of each head over the visible rows of a log, or the selected ones, and then the
// last window.ring.rows rows of a window. Either source may be absent. Consecutive query heads
// share a head of the log. A value is the start of a row of `values`, which may be `keys` itself; a
// window's row is both key and value.
struct Attend {
  Batch batch;
  Tensor queries, out;  // [rows, heads × key width], [rows, heads × value width]
  int64_t heads;
  float scale;
  Log keys, values;
  Tensor selection;  // as Select writes it
  History window;
  Weight sinks;  // optional: for each head, the score of one more key, whose value is zero
  bool sees_whole_chunk = false;  // if so, the window is the ring and every row of the chunk
  Tensor log_totals{};  // optional, on the CPU: [rows, heads], the log of each Σ exp(score)

  bool operator==(const Attend&) const = default;
};

}  // namespace longskim::ops

namespace longskim {

using Op = std::variant<ops::Clear, ops::Copy, ops::PickRows, ops::Lookup, ops::Matmul,
                        ops::MatmulTransposed, ops::ExpertMatmul, ops::Norm, ops::Add, ops::Glu,
                        ops::Mix, ops::Softmax, ops::ReadGates, ops::WriteGates, ops::AddMemory,
                        ops::Angles, ops::Rotate, ops::Hadamard, ops::ScoreExperts,
                        ops::ChooseExperts, ops::ShareExperts, ops::Encode, ops::Append,
                        ops::Remember, ops::Previous, ops::NgramRows, ops::ShortConvolution,
                        ops::Decay, ops::DeltaRule, ops::Pool, ops::Select, ops::Attend>;

}  // namespace longskim
