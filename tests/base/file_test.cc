#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#ifdef __linux__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <future>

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

#ifdef __linux__
// From now on, this thread is answered as by a file system with no direct reads.
bool refuse_direct_reads() {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

int64_t cached_pages(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::vector<uint8_t> flags(file.bytes().size() / sysconf(_SC_PAGESIZE));
  EXPECT_EQ(mincore(const_cast<std::byte*>(file.bytes().data()), file.bytes().size(), flags.data()),
            0);
  return std::ranges::count_if(flags, [](uint8_t flag) { return flag & 1; });
}

TEST(File, LeavesNothingCachedWhereThereAreNoDirectReads) {
  const TempFolder folder;
  write_file(folder / "file", std::string(4 * kFileBlock, 'x'));
  File file(folder / "file", O_RDONLY);
  file.settle();
  if (cached_pages(file.path()) > 0) GTEST_SKIP() << "temporary files are kept in memory here";
  const auto bypass_in_vain = [&] {
    if (!refuse_direct_reads()) return false;
    file.bypass_cache();
    return true;
  };
  if (!std::async(std::launch::async, bypass_in_vain).get()) GTEST_SKIP() << "there is no seccomp";

  // In order, as an expert's matrices are read, which invites the system to read ahead.
  std::vector<std::byte> piece(64 << 10);
  for (int64_t i = 0; i < 3; ++i) {
    ASSERT_EQ(file.try_read_at(i * std::ssize(piece), piece), std::ssize(piece));
  }
  EXPECT_EQ(cached_pages(file.path()), 0);
}
#endif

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
