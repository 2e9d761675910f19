// Sizes at which an index of 16 or 32 bits would wrap around.
#include <sys/mman.h>

#include <cmath>

#include "rig.h"

namespace longskim {
namespace {

// To stay quick, only the last query of the batch is deep, and all its pages but the last are one
// page of zeros. Its newest key weighs as much as all the others together.
TEST_P(Tuned, QueriesTimesKeysMayPassTwoToThe31) {
  constexpr int64_t kWidth = 4;
  constexpr Log kLog{{RowEncoding::kF32, kWidth}, 1, /*stride=*/2, /*rows_per_page=*/256};
  for (const int64_t keys : {65'537, 131'073, 1'048'577}) {
    SCOPED_TRACE(keys);
    const int64_t rows = (int64_t{1} << 31) / keys + 2;
    const float newest = std::log(static_cast<float>(keys - 1));
    Rig rig(GetParam());
    const auto page_of = [&](const Floats& values) {
      const Address page = rig.memory(kLog.rows_per_page * encoded_bytes(kLog.format));
      rig.fill(kLog, rig.page_table({page}), values);
      return page;
    };
    std::vector<Address> pages(keys / kLog.rows_per_page,
                               page_of(Floats(kLog.rows_per_page * kWidth)));
    pages.push_back(page_of({newest, 0, 0, 0}));
    std::vector<ChunkInfo> chunks(rows, ChunkInfo{.rows = 1, .page_table = rig.page_table(pages)});
    chunks.back().position = keys * kLog.stride - 1;
    const Batch batch = rig.batch(chunks);
    const Tensor queries = rig.tensor(Floats(rows * kWidth, 1), kWidth);

    const ops::Attend attend{batch, queries, rig.blank(rows, kWidth), 1, 1, kLog, kLog};
    rig.run(attend);
    EXPECT_NEAR(rig.read(attend.out.row_range(rows - 1, 1))[0], newest / 2, 1e-3);

    const int64_t bytes = rows * keys * int64_t{sizeof(float)};
    void* const scores = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (scores == MAP_FAILED) GTEST_SKIP() << "the system allows no sparse mapping of 8 GiB";
    ops::Select select{batch, queries, rig.tensor(Floats(rows, 1), 1), kLog,
                       rig.blank(rows, 2, Element::kI32)};
    select.scores = Tensor::dense(static_cast<Address>(reinterpret_cast<uintptr_t>(scores)),
                                  Element::kF32, rows, keys);
    rig.run(select);
    EXPECT_EQ(rig.read<int32_t>(select.out.row_range(rows - 1, 1)),
              (Ids{0, static_cast<int32_t>(keys - 1)}));
    EXPECT_FLOAT_EQ(static_cast<const float*>(scores)[rows * keys - 1], newest);
    munmap(scores, bytes);
  }
}

}  // namespace
}  // namespace longskim
