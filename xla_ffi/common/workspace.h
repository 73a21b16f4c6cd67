// An opaque workspace: a last result of bytes, whose shape and contents are no part of the format.
//
// A target's layout is a template over its type of size. The planner finds the parts with it, and
// the lowering sizes the workspace with it, on numbers from Python that may be symbolic. So a
// layout may only add, multiply, divide by a constant, take the lesser or the greater, and ask what
// is `known`.
//
// A layout counts one image's share, in lines of 16 bytes, because the workspace is split with the
// batch. In memory, each part is one aligned array for the whole batch.
#pragma once

#include <optional>

#include "common/call.h"

namespace jaxops {

constexpr int64_t kLineBytes = 16;

// The planners' type of size. It holds any product of two extents and a few constants.
using ExactSize = __int128;

inline std::optional<int64_t> known(ExactSize size) {
  return int64_t(lesser<ExactSize>(size, kMaxExtent));
}

// The lines of `count` elements, whose size divides a line or is a multiple of one.
template <class Size>
Size lines_of(Size count, int64_t element_bytes) {
  if (element_bytes >= kLineBytes) return count * Size(element_bytes / kLineBytes);
  const int64_t in_line = kLineBytes / element_bytes;
  return (count + Size(in_line - 1)) / in_line;
}

// Lays parts out one after another.
template <class Size>
struct Parts {
  Size lines = Size(1);  // the first is room to align the others

  // Returns the part's place.
  Size add(Size count, int64_t element_bytes) {
    const Size place = lines;
    lines = lines + lines_of(count, element_bytes);
    return place;
  }
};

struct Workspace {
  void* data = nullptr;  // null if the target has none, and the CUDA back end must then allocate it
  int64_t batch = 0, lines = 0;

  // Of a target that has none, and would like so many lines.
  static Workspace wanted(int64_t batch, ExactSize lines) {
    return {nullptr, batch, *known(lines)};
  }

  static Workspace given(const Buffer& buffer, int64_t batch, ExactSize least_lines) {
    const int64_t lines = batch > 0 ? buffer.bytes() / kLineBytes / batch : *known(least_lines);
    require(buffer.dtype == DType::kU8 && lines >= *known(least_lines),
            "the workspace must be uint8, and large enough for the kernels");
    return {buffer.data, batch, lines};
  }

  template <class T>
  T* part(ExactSize place) const {
    char* first = static_cast<char*>(data) + int64_t(place) * batch * kLineBytes;
    return reinterpret_cast<T*>(first - reinterpret_cast<uintptr_t>(first) % kLineBytes);
  }
};

}  // namespace jaxops
