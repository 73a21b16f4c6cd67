#include "cpu/huge_pages.h"

#include <sys/mman.h>

#include <cstdlib>
#include <string_view>

namespace jaxops::cpu {

#ifdef MADV_HUGEPAGE

bool huge_pages_enabled() {
  static const bool enabled = [] {
    const char* setting = std::getenv("JAXOPS_HUGE_PAGES");
    return !setting || std::string_view(setting) != "0";
  }();
  return enabled;
}

void advise_huge_pages(void* data, int64_t bytes) {
  constexpr uintptr_t kPage = 2 << 20;
  if (bytes < int64_t(2 * kPage) || !huge_pages_enabled()) return;
  // Only the pages wholly inside the buffer, so that no neighbour's memory is affected.
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kPage - 1) & -kPage, end = (address + bytes) & -kPage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

#else

bool huge_pages_enabled() { return false; }
void advise_huge_pages(void*, int64_t) {}

#endif

}  // namespace jaxops::cpu
