// A large result arrives as fresh memory, and faulting it in 4 KiB at a time costs several times
// more than any kernel here. Linux uses 2 MiB pages for a range that asks before its first write.
#pragma once

#include <cstdint>

namespace jaxops::cpu {

// False where JAXOPS_HUGE_PAGES=0, or the system has no such advice.
bool huge_pages_enabled();

void advise_huge_pages(void* data, int64_t bytes);

// Addresses that are known to read as zero.
struct ZeroPages {
  uintptr_t begin = 0, end = 0;

  bool contain(const void* data, int64_t bytes) const {
    const uintptr_t address = reinterpret_cast<uintptr_t>(data);
    return begin <= address && address + bytes <= end;
  }
};

// The system zeroes fresh pages as it hands them out, so a result that is mostly zeros need not be
// zeroed twice. Gives the part of a result, not yet written, of which that is certain.
ZeroPages find_zero_pages(void* result, int64_t bytes);

}  // namespace jaxops::cpu
