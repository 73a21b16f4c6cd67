#include "testing/random_masks.h"

namespace jaxops::testing {
namespace {

Case distance_case(Random& random) {
  const int rank = pick(random, {1, 2, 2, 3, 3});
  const Shape batch = random_batch(random);
  Shape sides = random_volume(random, rank), dims = batch;
  // A middle axis that is longer than the CPU's search reaches.
  if (rank == 3 && one_in(random, 4)) sides = {between(random, 2, 3), 150, between(random, 2, 40)};
  dims.insert(dims.end(), sides.begin(), sides.end());

  Case call;
  call.operands = {one_in(random, 2) ? random_pattern<uint8_t>(random, kBool, dims, {0, 1})
                                     : random_pattern<uint8_t>(random, kU8, dims, {0, 255, 2}),
                   filled<float>(kF32, join(batch, {rank}), [&] {
                     if (one_in(random, 40)) return pick<float>(random, {0, -1, NAN, INFINITY});
                     return pick<float>(random,
                                        {1, 1, 1, 0.3f, 7.1f, kLeastSpacing, kGreatestSpacing});
                   })};
  call.results = {{kF32, dims}};
  sides.insert(sides.begin(), 3 - rank, 1);
  add_opaque_workspace(call, batch,
                       DistanceLayout<ExactSize>(sides[0], sides[1], sides[2]).parts.lines);
  call.tolerance = 5e-7;
  return call;
}

}  // namespace

const Generator distance_v1_calls{2, distance_case};

}  // namespace jaxops::testing
