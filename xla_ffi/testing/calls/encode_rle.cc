#include "testing/random_canvas.h"

namespace jaxops::testing {
namespace {

Case encode_case(Random& random) {
  const Shape batch = random_batch(random);
  const int64_t n = length(random, 4), height = length(random, one_in(random, 4) ? 300 : 40);
  const int64_t width = length(random, height > 40 ? 140 : 600);
  const DType dtype = pick(random, {kBool, kBool, kU8, kS16, kS32, kU64});
  // From all but empty to all but full. A wide element may be set in any one of its bytes.
  const int rarity = pick(random, {1, 2, 9, 300}), full = dtype == kBool && one_in(random, 2);
  Case call{
      {filled<uint8_t>(dtype, join(batch, {n, height, width}),
                       [&] {
                         return one_in(random, rarity) == full ? 0 : dtype == kBool ? 1 : random();
                       }),
       image_sizes(random, batch, height, width)},
      {{kS32, join(batch, {n, length(random, height * width + 2)})}, {kS32, join(batch, {n})}}};
  return call;
}

Case parts_case(Random& random) {
  Case call = encode_case(random);
  call.results.push_back({kS32, join(call.results[1].dims, {between(random, 1, 11), 2})});
  call.has_workspace = true;
  return call;
}

}  // namespace

const Generator encode_rle_v1_calls{1, encode_case};
const Generator encode_rle_v2_calls{2, parts_case};

}  // namespace jaxops::testing
