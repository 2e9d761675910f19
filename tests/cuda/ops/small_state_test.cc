// The small ops that move rows and write state. None of them depends on the precision.
#include "cuda/on_gpu.h"
#include "kernels/programs.h"

namespace longskim {
namespace {

constexpr RowFormat kFormats[] = {
    {RowEncoding::kF32, 7},       {RowEncoding::kF32, 576},    {RowEncoding::kBf16, 7},
    {RowEncoding::kBf16, 576},    {RowEncoding::kInt8, 5},     {RowEncoding::kInt8, 128},
    {RowEncoding::kInt8, 2500},   {RowEncoding::kFp8, 67, 1},  {RowEncoding::kFp8, 88, 16},
    {RowEncoding::kFp8, 512, 64}, {RowEncoding::kFp8, 16, 16}, {RowEncoding::kFp4, 32},
    {RowEncoding::kFp4, 96},      {RowEncoding::kFp4, 128},    {RowEncoding::kFp4, 2112},
    {RowEncoding::kFineFp4, 80},  {RowEncoding::kFineFp4, 512}};

Tensor bytes_at(Address address, int64_t count) {
  return Tensor::dense(address, Element::kByte, 1, count);
}

class SmallState : public testing::Test {
 protected:
  // Sizes differ widely from row to row and within one. The first row is zero.
  Floats varied(int64_t rows, int64_t cols) {
    Floats values(rows * cols);
    for (int64_t i = cols; i < rows * cols; ++i) {
      const auto exponent = static_cast<int>(i / cols * 37 % 80 - 50 + i / 24 % 7);
      const float value = random_.centered();
      values[i] = std::ldexp(i % 2 == 0 ? value : std::round(64 * value) / 64, exponent);
    }
    return values;
  }

  Random random_{1};
};

TEST_F(SmallState, CopyAndClearTakeAnyAlignment) {
  constexpr int64_t kWords = 5000;
  const Floats x = random_floats(random_, 2 * kWords);
  for (const int64_t offset : {0, 1, 4, 16}) {
    for (const int64_t count : {1, 15, 16, 9004, 9007}) {
      EXPECT_TRUE(has_reference_bytes(
          kGpu,
          [&](Rig& rig) {
            Tensor source = rig.tensor(x, kWords);
            source = {source.address, Element::kByte, 2, 4 * kWords, source.pitch};
            const Tensor out = rig.blank(2, 4 * kWords, Element::kByte);
            rig.run(ops::Copy{source.columns(2 * offset, count), out.columns(offset, count)});
            rig.run(ops::Clear{out.columns(10000 + offset, count)});
            return out;
          }))
          << count << " bytes from " << offset;
    }
  }
}

TEST_F(SmallState, CopyAndClearTakeOneLongRow) {
  const int64_t count = on_hardware() ? 20'000'000 : 100'000;
  const Floats x = random_floats(random_, count);
  Floats expected = x;
  std::fill_n(expected.begin() + 4, count / 2, 0.0F);
  const Program program = [&](Rig& rig) {
    const Tensor out = rig.blank(1, count);
    rig.run(ops::Copy{rig.tensor(x, count), out});
    rig.run(ops::Clear{out.columns(4, count / 2)});
    return out;
  };
  EXPECT_TRUE(result_of(kGpu, 1, program, true) == expected);
}

TEST_F(SmallState, PickRowsIsExact) {
  const Floats x = random_floats(random_, 6 * 2100);
  EXPECT_TRUE(has_reference_bytes(kGpu, [&](Rig& rig) {
    const Tensor out = rig.blank(4, 2100);
    rig.run(ops::PickRows{rig.tensor(x, 2100), rig.ids({5, 0, 5, 2}, 1), out});
    return out;
  }));
}

TEST_F(SmallState, LookupReadsEveryStorage) {
  constexpr int64_t kIds = 130, kStateWidth = 160;
  std::vector<uint8_t> values(4 * kIds * kStateWidth), scales(kIds * kStateWidth / kFp4Block);
  for (uint8_t& byte : values) byte = random_.below(256) & 0xBB;  // never NaN
  for (uint8_t& byte : scales) byte = 120 + random_.below(16);
  std::vector<int64_t> ids(kIds * kStateWidth);
  for (int64_t& id : ids) id = random_.below(1000);
  const StoredMatrix tables[] = {
      {Storage::kF32, kIds, kStateWidth, values.data()},
      {Storage::kF16, kIds, kStateWidth, values.data()},
      {Storage::kBf16, kIds, kStateWidth, values.data()},
      {Storage::kBf16, kIds, kStateWidth - 1, values.data()},
      {Storage::kFp8, kIds, kStateWidth, values.data(), Storage::kE8m0, scales.data()},
      {Storage::kFp4, kIds, kStateWidth, values.data(), Storage::kE8m0, scales.data()},
      {Storage::kI64, kIds, 6, reinterpret_cast<const uint8_t*>(ids.data())}};
  for (const StoredMatrix& table : tables) {
    EXPECT_TRUE(has_reference_bytes(kGpu, [&](Rig& rig) {
      const Tensor out =
          rig.blank(3, table.cols, table.storage == Storage::kI64 ? Element::kI32 : Element::kF32);
      rig.run(ops::Lookup{rig.matrix(table), rig.ids({129, 0, 77}, 1), out});
      return out;
    })) << static_cast<int>(table.storage);
  }
}

TEST_F(SmallState, EncodeGivesTheBytesOfTheReference) {
  const int64_t rows = on_hardware() ? 300 : 7;
  for (const RowFormat& format : kFormats) {
    const Floats x = varied(rows, format.width);
    EXPECT_TRUE(has_reference_bytes(
        kGpu,
        [&](Rig& rig) {
          const Tensor out = rig.blank(rows, encoded_bytes(format), Element::kByte);
          rig.run(ops::Encode{rig.tensor(x, format.width), format, out});
          return out;
        }))
        << static_cast<int>(format.encoding) << " of " << format.width;
  }
}

TEST_F(SmallState, AppendFilesTheLastRowOfEachStrideAcrossPages) {
  for (const RowFormat& format : kFormats) {
    const Log log{format, 3, format.width % 64 == 0 ? 4 : 1, 3, 64};
    const int64_t page_bytes = log.offset + log.heads * log.rows_per_page * encoded_bytes(format);
    const Floats x = varied(9, log.heads * format.width);
    EXPECT_TRUE(has_reference_bytes(
        kGpu,
        [&](Rig& rig) {
          const Address pages = rig.memory(5 * page_bytes);
          const Address first = rig.page_table({pages + page_bytes, pages});
          const Address second = rig.page_table(
              {pages + 2 * page_bytes, pages + 4 * page_bytes, pages + 3 * page_bytes});
          const Batch batch =
              rig.batch({{.rows = 4, .page_table = first},
                         {.rows = 5, .position = 3 * log.stride - 1, .page_table = second}});
          rig.run(ops::Append{batch, rig.tensor(x, log.heads * format.width), log});
          return bytes_at(pages, 5 * page_bytes);
        }))
        << static_cast<int>(format.encoding) << " of " << format.width;
  }
}

TEST_F(SmallState, RememberKeepsTheLatestRowsOfChunksThatUpdateCarries) {
  for (const RowFormat& format : {kFormats[2], kFormats[3], kFormats[9]}) {
    const Carry ring{format, 5, 64};
    const int64_t carry_bytes = round_up(ring.offset + ring.rows * encoded_bytes(format), 64);
    const Floats x = varied(17, format.width);
    EXPECT_TRUE(has_reference_bytes(kGpu, [&](Rig& rig) {
      const Address carries = rig.memory(3 * carry_bytes);
      const Batch batch = rig.batch(
          {{.rows = 3, .position = 8, .carries = carries},
           {.rows = 2, .position = 4, .carries = carries + carry_bytes, .updates_carries = 1},
           {.rows = 12, .carries = carries + 2 * carry_bytes, .updates_carries = 1}});
      const Tensor fresh = rig.blank(17, encoded_bytes(format), Element::kByte);
      rig.run(ops::Encode{rig.tensor(x, format.width), format, fresh});
      rig.run(ops::Remember{batch, {ring, fresh}});
      return bytes_at(carries, 3 * carry_bytes);
    })) << format.width;
  }
}

TEST_F(SmallState, PoolMatchesTheReferenceInAnyChunks) {
  struct Case {
    int64_t ratio, overlap, width, chunk;
  };
  for (const Case& c : {Case{4, 2, 128, 1}, Case{4, 2, 11, 3}, Case{4, 2, 520, 13},
                        Case{128, 1, 12, 100}, Case{3, 1, 5, 4}}) {
    const int64_t tokens = 3 * c.ratio + 1, part = c.overlap * c.width;
    const Floats slots = random_floats(random_, tokens * 2 * part, 3);
    const Floats bias = random_floats(random_, c.ratio * part);
    EXPECT_TRUE(matches_reference(
        kGpu, 2 * kRounding * longest_row(slots, 1), 0,
        [&](Rig& rig) {
          const Carry ring{{RowEncoding::kF32, 2 * part}, c.overlap * c.ratio, 64};
          const Address carries = rig.memory(ring.offset + ring.rows * 8 * part);
          const Tensor all = rig.tensor(slots, 2 * part);
          const Tensor out = rig.blank(tokens, c.width);
          const Weight position_bias = rig.vector(bias, c.ratio);
          for (int64_t first = 0; first < tokens; first += c.chunk) {
            const int64_t rows = std::min(c.chunk, tokens - first);
            const Batch batch = rig.batch(
                {{.rows = rows, .position = first, .carries = carries, .updates_carries = 1}});
            const History history{ring, all.row_range(first, rows)};
            rig.run(ops::Pool{batch, history, position_bias, c.ratio, out.row_range(first, rows)});
            rig.run(ops::Remember{batch, history});
          }
          return out;
        }))
        << "ratio " << c.ratio << ", width " << c.width;
  }
}

}  // namespace
}  // namespace longskim
