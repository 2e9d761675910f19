#include "base/units.h"

#include "support/files.h"

namespace longskim {
namespace {

TEST(Units, SizesArePowersOfTwo) {
  EXPECT_EQ(parse_size("0"), 0);
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("128k"), 131'072);
  EXPECT_EQ(parse_size("1MiB"), 1'048'576);
  EXPECT_EQ(parse_size("1.5GB"), 1'610'612'736);
  EXPECT_EQ(parse_size("2T"), 2'199'023'255'552);
}

TEST(Units, AnythingElseIsNoSize) {
  for (const std::string text :
       {"", "K", "-1", "1.5", "1e3", "4 K", "4X", "4KK", "4iB", "nan", "inf", "9999999T"}) {
    EXPECT_THAT([&] { parse_size(text); }, is_refused_with("'" + text + "'", "128K"));
  }
}

TEST(Units, BytesAndDurationsAreWrittenInTheLargestUnit) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes(int64_t{5} << 30), "5.0 GiB");
  EXPECT_EQ(format_bytes(int64_t{1} << 51), "2048.0 TiB");
  EXPECT_EQ(format_duration(0.2), "1 s");
  EXPECT_EQ(format_duration(59.5), "1 min 00 s");
  EXPECT_EQ(format_duration(7500), "2 h 05 min");
}

}  // namespace
}  // namespace longskim
