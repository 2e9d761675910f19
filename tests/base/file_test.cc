#include "base/file.h"

#include <fcntl.h>

#include "base/temp_folder.h"
#include "support/files.h"

namespace longskim {
namespace {

constexpr size_t kFileBlock = 4 << 20;

TEST(File, GivesEveryByteInBlocksThroughTheCacheOrPastIt) {
  const TempFolder folder;
  for (const size_t size : {size_t{0}, size_t{1}, kFileBlock, 5 * kFileBlock + 13}) {
    std::string written(size, '\0');
    for (size_t i = 0; i < size; ++i) written[i] = static_cast<char>(i % 251);
    write_file(folder / "file", written);
    for (const bool past_the_cache : {false, true}) {
      File file(folder / "file", O_RDONLY);
      if (past_the_cache) file.bypass_cache();
      std::string found;
      file.read_in_blocks([&](std::string_view bytes) { found += bytes; });
      EXPECT_TRUE(found == written) << size << " bytes, past the cache: " << past_the_cache;
    }
  }
}

TEST(File, StopsReadingBlocksWhenTheirConsumerThrows) {
  const TempFolder folder;
  write_file(folder / "file", std::string(6 * kFileBlock, 'x'));
  int blocks = 0;
  const auto refuse = [&](std::string_view /*bytes*/) { throw Error("block {}", ++blocks); };
  EXPECT_THROW(File(folder / "file", O_RDONLY).read_in_blocks(refuse), Error);
  EXPECT_EQ(blocks, 1);
}

TEST(File, RefusesAFileThatShrinksWhileItsBlocksAreRead) {
  const TempFolder folder;
  write_file(folder / "file", std::string(6 * kFileBlock, 'x'));
  const auto shrink = [&](std::string_view /*bytes*/) { resize_file(folder / "file", 1); };
  EXPECT_THROW(File(folder / "file", O_RDONLY).read_in_blocks(shrink), BadInput);
}

}  // namespace
}  // namespace longskim
