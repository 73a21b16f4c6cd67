#include "cpu/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

namespace jaxops::cpu {

#if defined(MADV_HUGEPAGE) && defined(MADV_FREE)

namespace {

// The huge pages wholly inside a buffer, so that no neighbour's memory is affected.
std::span<char> pages_to_advise(void* data, int64_t bytes) {
  constexpr uintptr_t kPage = 2 << 20;
  if (bytes < int64_t(2 * kPage) || !huge_pages_enabled()) return {};
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kPage - 1) & -kPage, end = (address + bytes) & -kPage;
  return {reinterpret_cast<char*>(begin), end - begin};
}

bool none_resident(std::span<char> pages) {
  std::vector<unsigned char> states(pages.size() / getpagesize() + 1);
  return mincore(pages.data(), pages.size(), states.data()) == 0 &&
         std::ranges::none_of(states, [](unsigned char state) { return state & 1; });
}

}  // namespace

bool huge_pages_enabled() {
  static const bool enabled = [] {
    const char* setting = std::getenv("JAXOPS_HUGE_PAGES");
    return !setting || std::string_view(setting) != "0";
  }();
  return enabled;
}

void advise_huge_pages(void* data, int64_t bytes) {
  const std::span<char> pages = pages_to_advise(data, bytes);
  if (!pages.empty()) madvise(pages.data(), pages.size(), MADV_HUGEPAGE);
}

ZeroPages find_zero_pages(void* result, int64_t bytes) {
  const std::span<char> pages = pages_to_advise(result, bytes);
  // Recycled memory is cheaper to zero than to replace, and its first page usually gives it away.
  if (pages.empty() || !none_resident(pages.first(1)) || !none_resident(pages)) return {};
  // A page that is not resident may still have contents, in a file or in swap. MADV_FREE refuses
  // all but private anonymous memory, which reads as zero after MADV_DONTNEED.
  for (const int advice : {MADV_FREE, MADV_DONTNEED}) {
    if (madvise(pages.data(), pages.size(), advice) != 0) return {};
  }
  const uintptr_t begin = reinterpret_cast<uintptr_t>(pages.data());
  return {begin, begin + pages.size()};
}

#else

bool huge_pages_enabled() { return false; }
void advise_huge_pages(void*, int64_t) {}
ZeroPages find_zero_pages(void*, int64_t) { return {}; }

#endif

}  // namespace jaxops::cpu
