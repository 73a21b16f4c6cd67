// Division of a non-negative index by a divisor known at launch, as a multiplication.
//
// With B bits in Index and s = ceil(log2 d), take m = ceil(2^(B - 1 + s) / d), which is below 2^B.
// Then m n / 2^(B - 1 + s) exceeds n / d by less than 2^-s <= 1 / d for every n < 2^(B - 1), so
// both have the same floor. Doubling n makes that the high word of a product, shifted by s.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <type_traits>

namespace jaxops::cuda {

template <class Index>
struct Divider {
  using Unsigned = std::make_unsigned_t<Index>;

  Index divisor;
  Unsigned multiplier;
  int shift;

  Divider() = default;

  // A divisor of 0 belongs to an empty axis, and is never used.
  explicit Divider(int64_t by) : divisor(Index(by > 0 ? by : 1)) {
    shift = std::bit_width(Unsigned(divisor - 1));
    const auto power = static_cast<unsigned __int128>(1) << (8 * sizeof(Index) - 1 + shift);
    multiplier = Unsigned((power + divisor - 1) / divisor);
  }

  __device__ __forceinline__ Index quotient(Index n) const {
    if constexpr (sizeof(Index) == 4) {
      return Index(__umulhi(2 * Unsigned(n), multiplier) >> shift);
    } else {
      return Index(__umul64hi(2 * Unsigned(n), multiplier) >> shift);
    }
  }

  // Leaves the quotient in `n` and returns the remainder: one coordinate of a flat index.
  __device__ __forceinline__ Index split(Index& n) const {
    const Index whole = quotient(n), remainder = n - whole * divisor;
    n = whole;
    return remainder;
  }
};

}  // namespace jaxops::cuda
