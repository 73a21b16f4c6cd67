#include "testing/random_values.h"

namespace jaxops::testing {

void corrupt(Case& call, Random& random) {
  auto& arrays = one_in(random, 3) ? call.results : call.operands;
  Array& array = arrays[random() % arrays.size()];
  const int kind = random() % 8;
  if (kind == 0) return arrays.pop_back();
  if (kind == 1) return arrays.push_back(Array(array));
  if (kind == 2) array.dtype = DType(random() % (int(kF8) + 1));
  if (kind == 3)
    one_in(random, 2) || array.dims.empty() ? array.dims.push_back(1) : array.dims.pop_back();
  if (kind == 4 && !array.dims.empty()) {
    int64_t& dim = array.dims[random() % array.dims.size()];
    dim = one_in(random, 2) ? dim + 1 : dim / 2;
  }
  array.bytes.resize(element_count(array.dims) * element_bytes(array.dtype));
  // Indices among the operands are data too.
  if (kind == 5 && is_integer(array.dtype)) array = noise(random, array.dtype, array.dims);
  if (kind < 5 || call.attributes.empty()) return;
  Shape& values = std::next(call.attributes.begin(), random() % call.attributes.size())->second;
  if (one_in(random, 8)) return values.pop_back();
  values[random() % values.size()] =
      pick<int64_t>(random, {-2, -1, 0, 1, 2, 5, 1000, INT32_MAX, -(int64_t{1} << 40), kMaxExtent,
                             -kMaxExtent, INT64_MAX, INT64_MIN});
}

}  // namespace jaxops::testing
