#include "testing/random_masks.h"

namespace jaxops::testing {
namespace {

Case components_case(Random& random) {
  const int connectivity = pick(random, {4, 8, 4, 8, 6, 18, 26});
  const Shape batch = random_batch(random);
  const Shape sides = random_volume(random, connectivity == 4 || connectivity == 8 ? 2 : 3);
  Shape dims = batch;
  dims.insert(dims.end(), sides.begin(), sides.end());
  const DType dtype = pick(random, {kBool, kU8, kS16, kS32, kU64});

  Case call;
  visit_element(element_bytes(dtype), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      // These differ in their first byte alone, or in their last.
      constexpr T kTop = T(1) << (8 * sizeof(T) - 1);
      call.operands.push_back(dtype == kBool
                                  ? random_pattern<T>(random, dtype, dims, {0, 1})
                                  : random_pattern<T>(random, dtype, dims, {0, kTop, 1, kTop + 1}));
    }
  });
  call.results = {{kS32, dims}, {kS32, batch}};
  call.attributes = {{"connectivity", {connectivity}}, {"gives_areas", {one_in(random, 3)}}};
  add_opaque_workspace(call, batch, ComponentsLayout<ExactSize>(element_count(sides)).parts.lines);
  call.moves_bits = true;
  return call;
}

}  // namespace

const Generator components_v1_calls{2, components_case};

}  // namespace jaxops::testing
