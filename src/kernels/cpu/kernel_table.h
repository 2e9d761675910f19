// The inner loops of the tuned back end. They are written once, in simd/, and compiled for each
// instruction set. This header is all that those files share with the rest of the program, and it
// holds no code: the linker could otherwise hand everyone the AVX-512 copy of an inline function.
#pragma once

#include <cstdint>

#include "base/stored_matrix.h"
#include "kernels/activation.h"
#include "kernels/row_format.h"

namespace longskim::cpu {

inline constexpr int64_t kMaxLanes = 16;  // float32 values in the widest vector
inline constexpr int64_t kSegment = 128;  // keys that attention takes in at a time
inline constexpr int64_t kKeyTile = 128;  // index keys that are scored at a time
// For each block of an int8 product's input. Runs of four columns take them in turn, as the lanes
// of any vector do, so the finer scales cost nothing.
inline constexpr int64_t kInt8InputScales = 4;
inline constexpr int kReadPatterns = 8;
// A packed token is at most round_up(cols, kPackedUnit) floats.
inline constexpr int64_t kPackedUnit = 128;
// MatmulKernel::multiply's scratch holds unpacked weights, or else this many packed tokens.
inline constexpr int64_t kUnpackedBytes = 256 << 10;
inline constexpr int64_t kMostPrescaledTokens = 6;

// Some rows of a weight times some packed tokens.
struct Product {
  const StoredMatrix* weight;
  int64_t first_row;
  int64_t rows;
  const uint8_t* input;
  int64_t tokens;
  float* out;               // where first_row's result goes in output row 0
  int64_t out_pitch;        // in floats
  const int32_t* out_rows;  // the output row of each token, or null for 0, 1, 2, ...
};

struct MatmulKernel {
  // Rounds and lays out number `token` of the `tokens` that share `input`.
  void (*pack)(const float* x, int64_t cols, int64_t token, int64_t tokens, uint8_t* input);
  void (*multiply)(const Product& product, uint8_t* panel);
};

struct MatmulKernels {
  MatmulKernel float32;  // the input stays float32
  MatmulKernel narrow;   // the fastest that this instruction set has for the storage
  void (*widen_row)(const StoredMatrix& weight, int64_t row, float* out);  // to whole vectors
  // out = Σ_j x[j] · row (first_row + j), to whole vectors. It has the bits of WeightedSums.
  void (*sum_rows)(const StoredMatrix& weight, int64_t first_row, int64_t rows, const float* x,
                   float* out);
};

// out[m] = Σ_j weights[m][j] · sources[j], summed in the order of j. Pitches are in floats.
struct WeightedSums {
  const float* weights;
  int64_t weight_pitch;
  const float* sources;
  int64_t source_pitch;
  int64_t source_count;
  int64_t width;
  float* out;
  int64_t out_pitch;
  int64_t out_count;
};

// Rows of state where they lie, of `bytes` each.
struct StoredRows {
  const uint8_t* starts[kSegment];
  int64_t count = 0;
  int64_t bytes = 0;
};

struct AttentionForm {
  int64_t heads_a_row;  // query heads for each head of the log
  int64_t key_width;
  int64_t value_width;
  bool has_own_values;  // if not, a value is the start of its key
};

// The steps of attention over a segment. Queries and rows are held in the set's own form, aligned
// and padded with zeros, `pitch` floats apart.
struct AttentionKernels {
  void (*load_query)(const float* query, float scale, int64_t width, float* out);
  void (*gather)(const RowFormat& format, const StoredRows& rows, float* out, int64_t pitch);
  // Writes scores[query * kSegment + key], and meanwhile asks for the `upcoming` rows.
  void (*score)(const float* queries, int64_t query_count, const float* keys, int64_t key_count,
                int64_t width, int64_t pitch, const StoredRows& upcoming, float* scores);
  // The first `visible` of `count` scores become exp(score - top), and the others zero.
  void (*exponentiate)(float* scores, int64_t visible, int64_t count, float* top, float* total);
  // Of gathered rows, by what `exponentiate` left.
  void (*sum_values)(const WeightedSums& job);
  bool (*suits)(const AttentionForm& form) = nullptr;  // null for all
};

struct NormSettings {
  int64_t width;
  const float* weight;
  const float* bias;
  float eps;
  float scale;
  bool center;
};

// One head of one chunk. Pitches are in floats.
struct DeltaHead {
  struct Rows {
    float* first;
    int64_t pitch;
  };
  Rows q, k, v, decay, strength, out;
  int64_t tokens;
  int64_t width;
  float* state;
  bool keep_state;
};

// One token's index queries, a head to a lane, so that scoring sums across lanes once a key. Each
// group of `lanes` heads takes 2 + steps vectors: the heads' weights, the starting value of their
// dot products, then 4 bytes of each head a step (one float32, or four int8).
struct IndexQueries {
  const uint8_t* vectors;
  int64_t heads;
  int64_t raising_heads;  // they come first; the rest have negative weights
  int64_t steps;
  const uint8_t* runs = nullptr;  // see KeyKernels::deal_into_runs
};

// Rows as they are stored, or with `scales` as KeyKernels::unpack left them.
struct IndexKeys {
  const uint8_t* rows;
  int64_t pitch;  // in bytes
  int64_t count;
  const float* scales;
};

// Rows that will be read next. A kernel asks for them little by little as it multiplies: the
// processor does not foresee them across so long a pause, and would then wait for each in turn.
struct UpcomingKeys {
  const uint8_t* rows = nullptr;
  int64_t pitch = 0;  // in bytes; 0 if there are none
};

struct KeyKernels {
  // x86 multiplies unsigned bytes by signed ones, so it adds a bias to the codes of one side.
  int key_bias;
  int query_bias;
  bool unpacks_factors;  // four more bytes for each block of a key, and four for the whole
  // Gives a byte a value. FP4 comes out with the even columns of each block before its odd ones.
  // Null for float32.
  void (*unpack)(const RowFormat& format, const IndexKeys& stored, uint8_t* rows, int64_t pitch,
                 float* scales);
  // Optional. Plans a faster way through one token's queries, in as many bytes as they take. False
  // if it finds none.
  bool (*deal_into_runs)(const IndexQueries& queries, uint8_t* runs);
  // A score at or below `threshold` may be left unfinished: too high, but at or below it too.
  // Writes whole vectors.
  void (*score)(IndexQueries queries, IndexKeys keys, UpcomingKeys upcoming, float threshold,
                float* scores);
};

struct KernelTable {
  const char* name;
  int64_t lanes;

  MatmulKernels f32, f16, bf16, fp8, fp4, int4, int8;
  void (*weighted_sums)(const WeightedSums& job);

  void (*norm)(const NormSettings& settings, const float* x, float* out);
  void (*glu)(const Activation& activation, const float* gate, const float* value, float* out,
              int64_t count);
  // out = out · keep + x · take
  void (*blend)(float* out, float keep, const float* x, float take, int64_t count);

  // out += a ⊙ b
  void (*multiply_add)(float* out, const float* a, const float* b, int64_t count);
  void (*silu)(float* x, int64_t count);
  void (*decay)(float* x, const float* bias, float rate, float lower_bound, int64_t count);
  // `scratch` holds width × 4 vectors.
  void (*delta_rule)(const DeltaHead& head, uint8_t* scratch);

  AttentionKernels float32_attention;
  AttentionKernels narrow_attention;  // the fastest for rows whose values all fit bf16

  KeyKernels float32_keys;
  KeyKernels byte_keys;  // from int8 or FP4
  KeyKernels fp4_keys;   // the fastest that this instruction set has for FP4
  // For byte_keys and too few heads to fill the lanes. The first copies keys to [steps, kKeyTile]
  // runs of four bytes, and the second scores all kKeyTile of those.
  void (*turn_keys)(const IndexKeys& keys, int64_t steps, uint8_t* turned);
  void (*score_turned_keys)(const IndexQueries& queries, const uint8_t* turned, const float* scales,
                            float* scores);
  // Lists the scores that are not at or below `threshold`. Reads whole vectors.
  int64_t (*find_above)(const float* scores, int64_t count, float threshold, int32_t* found);

  // For LimitProbe. The first takes a multiple of 512 bytes and returns a sum of them. The others
  // add to `result`, which starts at 0, and return how many operations they did.
  uint32_t (*read_memory)(int pattern, const uint8_t* start, int64_t bytes);
  int64_t (*multiply_float32)(float* result);
  int64_t (*multiply_narrow)(float* result);
  int64_t (*multiply_bytes)(float* result);
};

extern const KernelTable kAvx2Kernels;
extern const KernelTable kAvx512Kernels;
extern const KernelTable kAvx512Bf16Kernels;
extern const KernelTable kNeonKernels;

}  // namespace longskim::cpu
