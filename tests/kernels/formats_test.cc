// The number formats, and the rows that state is stored as, against literal bytes.
#include <cmath>

#include "base/floats.h"
#include "base/stored_values.h"
#include "rig.h"

namespace longskim {
namespace {

using Bytes = std::vector<uint8_t>;

TEST(NumberFormats, Bf16RoundsToNearestEvenAndKeepsNan) {
  EXPECT_EQ(from_bf16(0xC0A0), -5);
  EXPECT_EQ(to_bf16(1), 0x3F80);
  EXPECT_EQ(to_bf16(0x1.01p0F), 0x3F80);
  EXPECT_EQ(to_bf16(0x1.010002p0F), 0x3F81);
  EXPECT_EQ(to_bf16(0x1.03p0F), 0x3F82);
  EXPECT_EQ(to_bf16(-INFINITY), 0xFF80);
  EXPECT_TRUE(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(0x7F800001)))));
}

TEST(NumberFormats, SmallFloatsHaveTheirPublishedValues) {
  const Floats fp4 = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  for (uint32_t code = 0; code < 8; ++code) {
    EXPECT_EQ(Fp4::decode(code), fp4[code]);
    EXPECT_EQ(Fp4::decode(code + 8), -fp4[code]);
  }
  for (const auto& [code, value] :
       {std::pair{0x01, 0x1p-9F}, {0x08, 0x1p-6F}, {0x38, 1}, {0xBB, -1.375F}, {0x7E, 448}}) {
    EXPECT_EQ(Fp8::decode(code), value);
  }
  for (const auto& [code, value] :
       {std::pair{0x0001, 0x1p-24F}, {0x0400, 0x1p-14F}, {0xC100, -2.5F}, {0x7BFF, 65504}}) {
    EXPECT_EQ(Fp16::decode(code), value);
  }
  EXPECT_TRUE(std::isnan(Fp8::decode(0x7F)));
  EXPECT_TRUE(std::isnan(Fp16::decode(0x7E00)));
}

template <class Format>
void expect_nearest_even_and_saturation(uint32_t largest) {
  for (uint32_t code = 0; code < largest; ++code) {
    const float value = Format::decode(code);
    const float middle = (value + Format::decode(code + 1)) / 2;
    ASSERT_EQ(Format::encode(-value), Format::kSign + code);
    ASSERT_EQ(Format::encode(std::nextafter(middle, 0.0F)), code);
    ASSERT_EQ(Format::encode(middle), code + code % 2);
    ASSERT_EQ(Format::encode(std::nextafter(middle, INFINITY)), code + 1);
  }
  EXPECT_EQ(Format::encode(1e9F), largest);
}

TEST(NumberFormats, SmallFloatsRoundToNearestEvenAndSaturate) {
  expect_nearest_even_and_saturation<Fp4>(0x7);
  expect_nearest_even_and_saturation<Fp8>(0x7E);
  expect_nearest_even_and_saturation<Fp16>(0x7BFF);
}

TEST(NumberFormats, E8m0IsAPowerOfTwoThatRoundsUp) {
  EXPECT_EQ(from_e8m0(0), 0x1p-127F);
  EXPECT_EQ(from_e8m0(127), 1);
  EXPECT_EQ(from_e8m0(254), 0x1p127F);
  EXPECT_TRUE(std::isnan(from_e8m0(255)));
  EXPECT_EQ(e8m0_at_least(0), 1);
  EXPECT_EQ(e8m0_at_least(0.25F), 125);
  EXPECT_EQ(e8m0_at_least(0x1.000002p-2F), 126);
  EXPECT_EQ(e8m0_at_least(INFINITY), 254);
}

TEST(StoredMatrix, Fp4HasEvenColumnsInLowNibblesAndAScaleForEachBlock) {
  Bytes values(64);
  values[0] = 0xF1;
  values[48] = 0x53;
  const Bytes scales = {128, 127, 127, 125};
  const StoredMatrix matrix{Storage::kFp4, 2, 64, values.data(), Storage::kE8m0, scales.data()};
  EXPECT_EQ(value_at(matrix, 0, 0), 1);
  EXPECT_EQ(value_at(matrix, 0, 1), -12);
  EXPECT_EQ(value_at(matrix, 1, 32), 0.375);
  EXPECT_EQ(value_at(matrix, 1, 33), 0.75);
  EXPECT_EQ(stored_bytes(matrix), 68);
}

TEST(StoredMatrix, Fp8HasAScaleForEachSquareBlockEvenAPartialOne) {
  const Bytes ones(129 * 130, 0x38);
  const Floats scales = {2, 3, 5, 7};
  const StoredMatrix matrix{Storage::kFp8, 129,
                            130,           ones.data(),
                            Storage::kF32, reinterpret_cast<const uint8_t*>(scales.data())};
  EXPECT_EQ(value_at(matrix, 127, 127), 2);
  EXPECT_EQ(value_at(matrix, 127, 128), 3);
  EXPECT_EQ(value_at(matrix, 128, 0), 5);
  EXPECT_EQ(value_at(matrix, 128, 129), 7);
  EXPECT_EQ(stored_bytes(matrix), 129 * 130 + 16);
}

// `size` zeros, but for the listed places.
template <class T>
std::vector<T> sparse(int64_t size, std::initializer_list<std::pair<int, T>> entries) {
  std::vector<T> all(size);
  for (const auto& [place, value] : entries) all[place] = value;
  return all;
}

Bytes encoded(const RowFormat& format, const Floats& values) {
  Rig rig({"auto", Precision::kFast});
  const Tensor out = rig.blank(1, encoded_bytes(format), Element::kByte);
  rig.run(ops::Encode{rig.tensor(values, format.width), format, out});
  return rig.read<uint8_t>(out);
}

TEST(RowFormats, FloatRowsAreLittleEndian) {
  EXPECT_EQ(encoded({RowEncoding::kF32, 1}, {-1.5}), (Bytes{0, 0, 0xC0, 0xBF}));
  EXPECT_EQ(encoded({RowEncoding::kBf16, 2}, {1, -0x1.03p0F}), (Bytes{0x80, 0x3F, 0x82, 0xBF}));
}

TEST(RowFormats, Int8RowsEndInTheirScale) {
  EXPECT_EQ(encoded({RowEncoding::kInt8, 4}, {-254, 5, 7, 100}),
            (Bytes{0x81, 2, 4, 50, 0, 0, 0, 0x40}));
  EXPECT_EQ(encoded({RowEncoding::kInt8, 2}, {0, 0}), Bytes(6));
}

TEST(RowFormats, Fp8RowsHaveABf16TailAndThenAScaleForEachRun) {
  const Floats values = sparse<float>(67, {{0, 896}, {63, -2}, {64, 1}, {66, 1}});
  const Bytes expected = sparse<uint8_t>(
      70, {{0, 0x7E}, {63, 0xB8}, {64, 0x78}, {66, 0x80}, {67, 0x3F}, {68, 128}, {69, 119}});
  EXPECT_EQ(encoded({RowEncoding::kFp8, 67, 1}, values), expected);
}

TEST(RowFormats, Fp4RowsKeepEveryScaleNearTheLargest) {
  const Floats values = sparse<float>(96, {{0, 1}, {1, -12}, {32, 3}, {65, 0.125}});
  const Bytes expected =
      sparse<uint8_t>(51, {{0, 0xF1}, {16, 0x07}, {32, 0x10}, {48, 128}, {49, 126}, {50, 125}});
  EXPECT_EQ(encoded({RowEncoding::kFp4, 96}, values), expected);
}

}  // namespace
}  // namespace longskim
