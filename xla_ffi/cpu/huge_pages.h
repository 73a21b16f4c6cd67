// A large result arrives as fresh memory, and faulting it in 4 KiB at a time costs several times
// more than any kernel here. Linux uses 2 MiB pages for a range that asks before its first write.
#pragma once

#include <cstdint>

namespace jaxops::cpu {

// False where JAXOPS_HUGE_PAGES=0, or the system has no such advice.
bool huge_pages_enabled();

void advise_huge_pages(void* data, int64_t bytes);

}  // namespace jaxops::cpu
