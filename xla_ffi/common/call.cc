#include "common/call.h"

#include <algorithm>
#include <string>

namespace jaxops {

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  require(a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, &product) && product <= kMaxExtent,
          "a size is negative or too large");
  return product;
}

int64_t element_count(Dims dims) {
  // Zeros are left out of the product, so that the strides of an empty array are bounded too.
  int64_t count = 1;
  for (int64_t dim : dims) count = checked_product(count, dim == 0 ? 1 : dim);
  return std::ranges::count(dims, 0) ? 0 : count;
}

bool same_dims(Dims a, Dims b) { return std::ranges::equal(a, b); }

bool Buffer::is(DType type, Dims batch, std::initializer_list<int64_t> trailing) const {
  return dtype == type && dims.size() == batch.size() + trailing.size() &&
         same_dims(dims.first(batch.size()), batch) &&
         same_dims(dims.subspan(batch.size()), trailing);
}

Dims Call::per_axis(std::string_view name, int rank) const {
  const Dims values = integers(name);
  const auto bounded = [](int64_t value) { return value >= -kMaxExtent && value <= kMaxExtent; };
  if (std::ssize(values) != rank || !std::ranges::all_of(values, bounded)) {
    throw std::invalid_argument("attribute " + std::string(name) +
                                " must have one entry for each axis, of at most 2^59");
  }
  return values;
}

int Call::choice(std::string_view name, int choices) const {
  const Dims values = integers(name);
  if (values.size() != 1 || values[0] < 0 || values[0] >= choices) {
    throw std::invalid_argument("attribute " + std::string(name) + " must be one integer below " +
                                std::to_string(choices));
  }
  return static_cast<int>(values[0]);
}

void Call::require_arity(size_t operand_count, size_t result_count) const {
  require(operands.size() == operand_count, "wrong number of operands");
  require(results.size() == result_count, "wrong number of results");
}

}  // namespace jaxops
