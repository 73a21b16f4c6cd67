// One custom call as planners see it, free of XLA's types, and the checks they share.
#pragma once

#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "common/dtype.h"

namespace jaxops {

using Dims = std::span<const int64_t>;

// No size, offset or position in a plan exceeds this, so sums of a few cannot overflow.
constexpr int64_t kMaxExtent = int64_t{1} << 59;

// Axes in a plan, after untouched ones are merged. They must fit a CUDA kernel's parameters.
constexpr int kMaxAxes = 24;

// Planners throw; the handler turns the exception into an FFI error.
inline void require(bool holds, const char* requirement) {
  if (!holds) throw std::invalid_argument(requirement);
}

// The product of two sizes, refused above kMaxExtent.
int64_t checked_product(int64_t a, int64_t b);
int64_t element_count(Dims dims);
bool same_dims(Dims a, Dims b);

struct Buffer {
  void* data;
  DType dtype;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t count() const { return element_count(dims); }
  int64_t bytes() const { return checked_product(count(), element_bytes(dtype)); }
  int64_t from_end(int place) const { return dims[dims.size() - place]; }

  // Whether this has type `type` and the shape `batch` followed by `trailing`.
  bool is(DType type, Dims batch, std::initializer_list<int64_t> trailing = {}) const;
};

class Call {
 public:
  std::vector<Buffer> operands, results;

  // The attribute `name`, which must be an int64 array or a float64.
  virtual Dims integers(std::string_view name) const = 0;
  virtual double real(std::string_view name) const = 0;

  // An array attribute with one bounded entry for each axis.
  Dims per_axis(std::string_view name, int rank) const;

  // A one-element array attribute that picks one of `choices` alternatives.
  int choice(std::string_view name, int choices) const;

  void require_arity(size_t operand_count, size_t result_count) const;

 protected:
  ~Call() = default;
};

}  // namespace jaxops
