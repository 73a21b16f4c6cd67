// Vectors of the instruction set's width, written with the compiler's vector extensions.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "common/dtype.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace jaxops::cpu::JAXOPS_ISA {

constexpr int kVectorBytes = JAXOPS_VECTOR_BYTES;

template <class T, int lanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(lanes * sizeof(T))));
};

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int lanes = kLanes<T>>
using Vec = typename VectorOf<T, lanes>::Type;

// What comparing two Vec<T> gives: all ones or all zeros in each lane.
template <class T>
using MaskLane = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
template <class T>
using Mask = Vec<MaskLane<T>>;

// GCC splits a memcpy of a wide vector in two, and a later whole load then stalls on the halves.
template <class V>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  V value;
};

template <class V>
JAXOPS_INLINE V load(const void* from) {
  return static_cast<const Unaligned<V>*>(from)->value;
}

template <class V>
JAXOPS_INLINE void store(void* to, V value) {
  static_cast<Unaligned<V>*>(to)->value = value;
}

constexpr int64_t kLineBytes = 64;

// How far ahead of a stream of loads or stores to prefetch, in bytes.
constexpr int64_t kPrefetchLead = 2048;

// A hint, so the address may lie outside any buffer.
JAXOPS_INLINE void prefetch(const void* base, int64_t bytes_on) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes_on));
  asm volatile("");  // or GCC deletes a function that does nothing but prefetch
}

JAXOPS_INLINE void prefetch_bytes(const void* base, int64_t bytes_on, int64_t count) {
  for (int64_t at = 0; at < count; at += kLineBytes) prefetch(base, bytes_on + at);
}

template <class T>
JAXOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // adding would turn -0 into +0, so it would cost an instruction
}

// Set in the lanes from `begin` up to `end`.
template <class T>
JAXOPS_INLINE Mask<T> lanes_between(MaskLane<T> begin, MaskLane<T> end) {
  Mask<T> lane;
  for (int i = 0; i < kLanes<T>; ++i) lane[i] = i;
  return (lane >= begin) & (lane < end);
}

// `value` where `mask` is set and +0 elsewhere, whatever was there.
template <class V, class M>
JAXOPS_INLINE V keep(M mask, V value) {
  return V(M(value) & mask);
}

template <class T>
JAXOPS_INLINE T sum_lanes(Vec<T> value) {
  T lanes[kLanes<T>];
  store(lanes, value);
  for (int half = kLanes<T> / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

JAXOPS_INLINE Vec<float> square_root(Vec<float> squares) {
#if JAXOPS_VECTOR_BYTES == 64
  return _mm512_sqrt_ps(squares);
#elif JAXOPS_VECTOR_BYTES == 32
  return _mm256_sqrt_ps(squares);
#elif defined(__x86_64__)
  return _mm_sqrt_ps(squares);
#else
  for (int i = 0; i < kLanes<float>; ++i) squares[i] = std::sqrt(squares[i]);
  return squares;
#endif
}

// Compilers do not vectorise these, since the C library's may raise a floating-point exception.
template <bool is_down, class V>
JAXOPS_INLINE V rounded(V values) {
#ifdef __x86_64__
  constexpr int mode =
      (is_down ? _MM_FROUND_TO_NEG_INF : _MM_FROUND_TO_NEAREST_INT) | _MM_FROUND_NO_EXC;
  if constexpr (sizeof values[0] == 4) {
#if JAXOPS_VECTOR_BYTES == 64
    return _mm512_roundscale_ps(values, mode);
#elif JAXOPS_VECTOR_BYTES == 32
    return _mm256_round_ps(values, mode);
#else
    return _mm_round_ps(values, mode);
#endif
  }
#endif
  for (size_t i = 0; i < sizeof values / sizeof values[0]; ++i) {
    values[i] = is_down ? std::floor(values[i]) : std::nearbyint(values[i]);
  }
  return values;
}

template <class V>
JAXOPS_INLINE V round_down(V values) {
  return rounded<true>(values);
}

template <class V>
JAXOPS_INLINE V round_to_even(V values) {
  return rounded<false>(values);
}

// GCC 12 converts between lane widths one lane at a time, so x86 spells these out.
#if JAXOPS_VECTOR_BYTES == 64
#define JAXOPS_X86(name) _mm512_##name
using Narrow = __m256i;

#elif JAXOPS_VECTOR_BYTES == 32
#define JAXOPS_X86(name) _mm256_##name
using Narrow = __m128i;

#endif

// One vector of Real from as many elements of a storage type.
template <class Real, class T>
JAXOPS_INLINE Vec<Real> load_as(const T* from) {
  if constexpr (std::is_same_v<T, Real>) {
    return load<Vec<Real>>(from);
#ifdef JAXOPS_X86
  } else if constexpr (std::is_same_v<Real, float> && std::is_same_v<T, Half>) {
    return JAXOPS_X86(cvtph_ps)(load<Narrow>(from));
  } else if constexpr (std::is_same_v<Real, float> && std::is_same_v<T, BFloat16>) {
    return Vec<float>(Vec<uint32_t>(JAXOPS_X86(cvtepu16_epi32)(load<Narrow>(from))) << 16);
  } else if constexpr (std::is_same_v<Real, float> && std::is_same_v<T, uint8_t>) {
    const __m128i bytes = kVectorBytes == 64 ? load<__m128i>(from) : __m128i{load<int64_t>(from)};
    return JAXOPS_X86(cvtepi32_ps)(JAXOPS_X86(cvtepu8_epi32)(bytes));
#endif
  } else {
    Real widened[kLanes<Real>];
#pragma GCC unroll 1
    for (int i = 0; i < kLanes<Real>; ++i) widened[i] = Real(from[i]);
    return load<Vec<Real>>(widened);
  }
}

template <class T>
JAXOPS_INLINE void store_as(T* to, Vec<Sum<T>> value) {
  if constexpr (std::is_same_v<T, Sum<T>>) {
    store(to, value);
#ifdef JAXOPS_X86
  } else if constexpr (std::is_same_v<T, Half>) {
    store(to, JAXOPS_X86(cvtps_ph)(value, _MM_FROUND_TO_NEAREST_INT));
#endif
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = Vec<uint32_t>(value);
    const auto rounded =
        (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    store(to, __builtin_convertvector(rounded, Vec<uint16_t, kLanes<float>>));
  } else {
    float wide[kLanes<float>];
    store(wide, value);
#pragma GCC unroll 1
    for (int i = 0; i < kLanes<float>; ++i) to[i] = T(wide[i]);
  }
}

// Tells whether every lane of the vectors that it is shown is finite, with no comparison for each:
// a product with zero is 0 for a finite number, and otherwise a NaN, which stays in the sum.
template <class T>
class FiniteCheck {
 public:
  JAXOPS_INLINE void add(Vec<T> values) { zeros_ += values * 0; }
  JAXOPS_INLINE bool passed() const { return sum_lanes<T>(zeros_) == 0; }

 private:
  Vec<T> zeros_{};
};

template <class Real, class T>
[[gnu::noinline, gnu::cold]] void load_one_by_one(Vec<Real>& to, const T* from, int count) {
  to = Vec<Real>{};
  for (int i = 0; i < count; ++i) to[i] = Real(from[i]);
}

// The first `count` lanes from memory and zeros after them. Nothing at or past `end` is read.
template <class Real, class T>
JAXOPS_INLINE Vec<Real> load_first(const T* from, int count, const T* end) {
  if (end - from >= kLanes<Real>) return keep(lanes_between<Real>(0, count), load_as<Real>(from));
  Vec<Real> value;
  load_one_by_one<Real>(value, from, count);
  return value;
}

template <class T>
[[gnu::noinline]] void store_one_by_one(T* to, Vec<Sum<T>> values, int64_t count) {
  for (int i = 0; i < count; ++i) to[i] = T(values[i]);
}

// Stores the lanes that come before `end`.
template <class T>
JAXOPS_INLINE void store_before(T* to, Vec<Sum<T>> values, const T* end) {
  if (end - to >= kLanes<Sum<T>>) return store_as(to, values);
  store_one_by_one(to, values, end - to);
}

// Stores `count` elements from whole vectors.
template <class T>
JAXOPS_INLINE void store_elements(T* to, const Vec<Sum<T>>* from, int64_t count) {
  constexpr int lanes = kLanes<Sum<T>>;
  const auto* elements = reinterpret_cast<const Sum<T>*>(from);
  if (count < lanes) {
    for (int i = 0; i < count; ++i) to[i] = T(elements[i]);
    return;
  }
  // The C library may write a long run without first reading the lines that it overwrites.
  if (std::is_same_v<T, Sum<T>> && count * sizeof(T) >= 4096) {
    return void(std::memcpy(static_cast<void*>(to), from, count * sizeof(T)));
  }
  for (int64_t i = 0; i < count - lanes; i += lanes) store_as(to + i, from[i / lanes]);
  store_as(to + count - lanes, load<Vec<Sum<T>>>(elements + count - lanes));
}

// Loads `count` elements into whole vectors, the last filled up with zeros.
template <class T>
JAXOPS_INLINE void load_elements(Vec<Sum<T>>* to, const T* from, int64_t count, const T* end) {
  constexpr int lanes = kLanes<Sum<T>>;
  for (; count >= lanes; count -= lanes, from += lanes) *to++ = load_as<Sum<T>>(from);
  if (count) *to = load_first<Sum<T>>(from, count, end);
}

// Lane i of the result is lane pick(i) of `a` followed by `b`.
template <class T, class Pick>
JAXOPS_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, Pick) {
  return [&]<int... i>(std::integer_sequence<int, i...>) __attribute__((always_inline)) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick()(i)...);
#else
    return __builtin_shuffle(a, b, Mask<T>{Pick()(i)...});
#endif
  }(std::make_integer_sequence<int, kLanes<T>>());
}

// Lane i of the result is the sum of `rows[i]`. Each step halves the vectors, so it takes a third
// of the shuffles of a transpose.
template <class T, int span = 1>
JAXOPS_INLINE Vec<T> sum_each(Vec<T> (&rows)[kLanes<T>]) {
  if constexpr (span < kLanes<T>) {
    constexpr auto mix = [](int i) { return i & span ? i + kLanes<T> : i; };
#pragma GCC unroll 8
    for (int r = 0; r < kLanes<T> / span / 2; ++r) {
      const Vec<T> a = rows[2 * r], b = rows[2 * r + 1], others = shuffle<T>(b, a, mix);
      rows[r] = shuffle<T>(a, b, mix) + shuffle<T>(others, others, [](int i) { return i ^ span; });
    }
    return sum_each<T, 2 * span>(rows);
  }
  return rows[0];
}

// Transposes a square of vectors: first inside each 128-bit block, where shuffles are cheapest,
// and then the blocks themselves.
template <class T, int span = 1>
JAXOPS_INLINE void transpose(Vec<T> (&rows)[kLanes<T>]) {
  static constexpr int lanes = kLanes<T>, block = 16 / sizeof(T);
  if constexpr (span < lanes) {
    Vec<T> next[lanes];
#pragma GCC unroll 16
    for (int r = 0; r < lanes; ++r) {
      if constexpr (span < block) {
        const int first = r - r % block + r % block / 2;
        const Vec<T> a = rows[first], b = rows[first + block / 2];
        constexpr auto low = [](int i) { return i - i % block + i % block / 2 + i % 2 * lanes; };
        using Low = decltype(low);
        next[r] = r % 2 ? shuffle<T>(a, b, [](int i) { return Low()(i) + block / 2; })
                        : shuffle<T>(a, b, low);
      } else {
        const Vec<T> a = rows[r & ~span], b = rows[r | span];
        next[r] = r & span
                      ? shuffle<T>(a, b, [](int i) { return i & span ? i + lanes : i + span; })
                      : shuffle<T>(a, b, [](int i) { return i & span ? i + lanes - span : i; });
      }
    }
#pragma GCC unroll 16
    for (int r = 0; r < lanes; ++r) rows[r] = next[r];
    transpose<T, 2 * span>(rows);
  }
}

}  // namespace jaxops::cpu::JAXOPS_ISA
