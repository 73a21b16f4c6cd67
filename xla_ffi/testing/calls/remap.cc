#include "testing/random_maps.h"

namespace jaxops::testing {
namespace {

Case remap_case(Random& random) {
  Case call = map_case(random, false);
  call.moves_bits = true;
  return call;
}

}  // namespace

const Generator remap_v1_calls{18, remap_case};

}  // namespace jaxops::testing
