// The small ops at real widths. One row shows the time from one op to the next that needs it, and
// many rows show bandwidth.
#include "bed.h"

namespace longskim {
namespace {

struct Work {
  Op op;
  int64_t floats_a_row;  // read and written
};

Weight random_vector(Bed& bed, int32_t id, int64_t rows, int64_t cols) {
  std::vector<float> values(rows * cols);
  for (float& value : values) value = bed.generator().centered();
  bed.backend().place(id, {Storage::kF32, rows, cols, reinterpret_cast<uint8_t*>(values.data())},
                      WeightUse::kVector);
  return {id, rows, cols};
}

Batch sequence(Bed& bed, int64_t rows, int64_t carry_bytes) {
  const Address carries = bed.random(1, carry_bytes / 4).address;
  return bed.batch({.rows = rows, .position = 1023, .carries = carries, .updates_carries = 1});
}

Work copy(Bed& bed, int64_t rows) {
  return {ops::Copy{bed.random(rows, 7168), bed.blank(rows, 7168)}, 2 * 7168};
}

Work add(Bed& bed, int64_t rows) {
  return {ops::Add{bed.random(rows, 7168), bed.random(rows, 7168)}, 3 * 7168};
}

Work norm(Bed& bed, int64_t rows, int64_t cols, int64_t width) {
  return {ops::Norm{bed.random(rows, cols), bed.blank(rows, cols), width, 1e-6F,
                    random_vector(bed, 0, 1, width)},
          2 * cols};
}
Work norm_row(Bed& bed, int64_t rows) { return norm(bed, rows, 7168, 7168); }
Work norm_streams(Bed& bed, int64_t rows) { return norm(bed, rows, 16384, 16384); }
Work norm_heads(Bed& bed, int64_t rows) { return norm(bed, rows, 12288, 128); }

Work glu(Bed& bed, int64_t rows) {
  return {ops::Glu{bed.random(rows, 6144),
                   bed.random(rows, 6144),
                   bed.blank(rows, 6144),
                   {Activation::Kind::kSitu, 4, 25}},
          3 * 6144};
}

Work mix_streams(Bed& bed, int64_t rows) {
  return {ops::Mix{bed.random(rows, 20480), bed.random(rows, 20), bed.blank(rows, 16384), 4096},
          9 * 4096};
}

Work mix_experts(Bed& bed, int64_t rows) {
  return {ops::Mix{bed.random(rows, 57344), bed.random(rows, 16), bed.blank(rows, 3584), 3584},
          17 * 3584};
}

Work write_gates(Bed& bed, int64_t rows) {
  return {ops::WriteGates{bed.random(rows, 24), random_vector(bed, 0, 1, 3),
                          random_vector(bed, 1, 1, 24), bed.blank(rows, 20), 20, 1e-6F},
          44};
}

Work rotate(Bed& bed, int64_t rows) {
  return {ops::Rotate{bed.random(rows, 32768), bed.random(rows, 64), 512, ops::Pairing::kAdjacent},
          2 * 4096};
}

Work hadamard(Bed& bed, int64_t rows) {
  return {ops::Hadamard{bed.random(rows, 8192), 128}, 2 * 8192};
}

Work choose_experts(Bed& bed, int64_t rows) {
  return {ops::ChooseExperts{bed.random(rows, 896), random_vector(bed, 0, 1, 896),
                             bed.blank(rows, 16, Element::kI32)},
          896 + 16};
}

Work encode(Bed& bed, int64_t rows) {
  const RowFormat format{RowEncoding::kFp8, 512, 64};
  const int64_t bytes = encoded_bytes(format);
  return {ops::Encode{bed.random(rows, 512), format, bed.blank(rows, bytes, Element::kByte)},
          512 + bytes / 4};
}

Work convolve(Bed& bed, int64_t rows) {
  const History history{{{RowEncoding::kF32, 12288}, 3}, bed.random(rows, 12288)};
  return {ops::ShortConvolution{sequence(bed, rows, 3 * 4 * 12288), history,
                                random_vector(bed, 0, 4, 12288), bed.blank(rows, 12288)},
          2 * 12288};
}

Work decay(Bed& bed, int64_t rows) {
  return {ops::Decay{bed.random(rows, 12288), random_vector(bed, 0, 1, 12288),
                     random_vector(bed, 1, 1, 96), 96, -5},
          2 * 12288};
}

Work pool(Bed& bed, int64_t rows, int64_t ratio, int64_t overlap) {
  const int64_t slot = 2 * overlap * 512;
  const History history{{{RowEncoding::kF32, slot}, overlap * ratio}, bed.random(rows, slot)};
  return {ops::Pool{sequence(bed, rows, overlap * ratio * 4 * slot), history,
                    random_vector(bed, 0, ratio, slot / 2), ratio, bed.blank(rows, 512)},
          slot + 512};
}
Work pool_4(Bed& bed, int64_t rows) { return pool(bed, rows, 4, 2); }
Work pool_128(Bed& bed, int64_t rows) { return pool(bed, rows, 128, 1); }

template <Work (*make)(Bed&, int64_t)>
void small_op(benchmark::State& state) {
  const int64_t rows = state.range(0);
  Bed bed;
  const Work work = make(bed, rows);
  bed.time(state, std::vector<Op>(rows == 1 ? 200 : 10, work.op));
  state.SetBytesProcessed(state.iterations() * rows * 4 * work.floats_a_row);
}

void by_rows(benchmark::internal::Benchmark* benchmark) {
  timed_by_bed(benchmark->Arg(1)->Arg(512)->Arg(4096));
}

BENCHMARK(small_op<copy>)->Apply(by_rows);
BENCHMARK(small_op<add>)->Apply(by_rows);
BENCHMARK(small_op<norm_row>)->Apply(by_rows);
BENCHMARK(small_op<norm_streams>)->Apply(by_rows);
BENCHMARK(small_op<norm_heads>)->Apply(by_rows);
BENCHMARK(small_op<glu>)->Apply(by_rows);
BENCHMARK(small_op<mix_streams>)->Apply(by_rows);
BENCHMARK(small_op<mix_experts>)->Apply(by_rows);
BENCHMARK(small_op<write_gates>)->Apply(by_rows);
BENCHMARK(small_op<rotate>)->Apply(by_rows);
BENCHMARK(small_op<hadamard>)->Apply(by_rows);
BENCHMARK(small_op<choose_experts>)->Apply(by_rows);
BENCHMARK(small_op<encode>)->Apply(by_rows);
BENCHMARK(small_op<convolve>)->Apply(by_rows);
BENCHMARK(small_op<decay>)->Apply(by_rows);
BENCHMARK(small_op<pool_4>)->Apply(by_rows);
BENCHMARK(small_op<pool_128>)->Apply(by_rows);

}  // namespace
}  // namespace longskim
