// find_zero_pages must never vouch for a byte that is not zero, whatever memory a result is in.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cpu/huge_pages.h"

namespace {

constexpr int64_t kBytes = 16 << 20;

// `file` is -1 for anonymous memory, and `dirty` is the offset of a byte to set, or -1.
bool check(const char* name, int flags, int file, int64_t dirty, bool may_vouch) {
  char* data = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, flags, file, 0));
  if (data == MAP_FAILED) return std::perror(name), false;
  if (dirty >= 0) data[dirty] = 1;
  const auto zeros = jaxops::cpu::find_zero_pages(data, kBytes);
  const auto *begin = reinterpret_cast<char*>(zeros.begin),
             *end = reinterpret_cast<char*>(zeros.end);
  const bool passed = begin == end || (may_vouch && begin >= data && end <= data + kBytes &&
                                       std::count(begin, end, 0) == end - begin);
  std::printf("%s: %td MiB known to be zero, %s\n", name, (end - begin) >> 20,
              passed ? "passed" : "FAILED");
  munmap(data, kBytes);
  return passed;
}

}  // namespace

int main() {
  // No page of a sparse file is resident, just as if its contents had been evicted.
  const int file = memfd_create("sparse", 0);
  if (file < 0 || ftruncate(file, kBytes) != 0) return std::perror("sparse file"), 1;
  const bool passed[] = {
      check("fresh memory", MAP_PRIVATE | MAP_ANONYMOUS, -1, -1, true),
      check("recycled memory", MAP_PRIVATE | MAP_ANONYMOUS, -1, kBytes / 2, false),
      check("shared memory", MAP_SHARED | MAP_ANONYMOUS, -1, -1, false),
      check("a shared file", MAP_SHARED, file, -1, false),
      check("a private file", MAP_PRIVATE, file, -1, false),
  };
  return std::ranges::count(passed, false) > 0;
}
