// Element types, and the step from one known at run time to a template argument.
#pragma once

#include <type_traits>

#include "common/float16.h"
#include "common/portable.h"

namespace jaxops {

// kF8 stands for every one-byte float: kernels move those and never compute with them.
// clang-format off
enum class DType {
  kBool, kS8, kU8, kS16, kU16, kS32, kU32, kS64, kU64,
  kF16, kBF16, kF32, kF64, kC64, kC128, kF8,
};
// clang-format on

constexpr int element_bytes(DType dtype) {
  constexpr int kBytes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 8, 16, 1};
  return kBytes[static_cast<int>(dtype)];
}

constexpr bool is_integer(DType dtype) { return dtype >= DType::kS8 && dtype <= DType::kU64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::kF16 && dtype <= DType::kF64; }

// The type in which sums of T are kept.
template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType sum_dtype(DType dtype) { return dtype == DType::kF64 ? dtype : DType::kF32; }

// XLA aligns a complex128 like a double, so this has no stricter alignment.
struct Bits128 {
  uint64_t low, high;
};

// Calls `visit` with a value of the opaque type of so many `bytes`.
template <class Visit>
void visit_element(int bytes, Visit&& visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    case 8: return visit(uint64_t{});
    default: return visit(Bits128{});
  }
}

// Calls `visit` with a value of the floating-point type `dtype`.
template <class Visit>
void visit_float(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kF16: return visit(Half{});
    case DType::kBF16: return visit(BFloat16{});
    case DType::kF32: return visit(float{});
    default: return visit(double{});
  }
}

// Calls `visit` with a value of an image's type, and one of the type that it is resampled to.
template <class Visit>
void visit_pixel_types(DType dtype, Visit&& visit) {
  if (!is_float(dtype)) return visit(uint8_t{}, float{});
  visit_float(dtype, [&](auto value) { visit(value, value); });
}

// Calls `visit` with a value of the type in which sums of `dtype` are kept.
template <class Visit>
void visit_wide(DType dtype, Visit&& visit) {
  dtype == DType::kF64 ? visit(double{}) : visit(float{});
}

// Integers of a type known at run time. A uint64 wraps, which keeps equality intact.
struct Integers {
  const void* data = nullptr;
  DType dtype = DType::kS32;

  JAXOPS_INLINE int64_t operator[](int64_t i) const {
    if (dtype == DType::kS32) return static_cast<const int32_t*>(data)[i];
    if (dtype == DType::kU8) return static_cast<const uint8_t*>(data)[i];
    if (dtype == DType::kS8) return static_cast<const int8_t*>(data)[i];
    if (dtype == DType::kS16) return static_cast<const int16_t*>(data)[i];
    if (dtype == DType::kU16) return static_cast<const uint16_t*>(data)[i];
    if (dtype == DType::kU32) return static_cast<const uint32_t*>(data)[i];
    return static_cast<const int64_t*>(data)[i];
  }
};

}  // namespace jaxops
