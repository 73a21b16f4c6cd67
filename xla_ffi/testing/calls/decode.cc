#include "testing/random_canvas.h"

namespace jaxops::testing {
namespace {

// Logits are exact, and the threshold is an irrational way from them, so rounding in the
// interpolation all but never decides a pixel.
template <bool sized>
Case decode_case(Random& random) {
  const Head head(random);
  const bool empty = head.height == 0 || head.width == 0;
  const int64_t height = empty ? 0 : length(random, 140), width = length(random, 150);
  const int64_t before = random() % 2;
  Case call{{head.protos, head.coeffs,
             windows(random, head.batch, head.n, before ? head.height : height,
                     before ? head.width : width)},
            {},
            {{"crop_before", {before}}, {"sigmoid", {0}}},
            {{"threshold", 0.0318309886}}};
  add_canvas(random, call, head.batch, head.n, height, width, MaskOutput(random() % (3 + sized)));
  if (sized) call.operands.push_back(image_sizes(random, head.batch, height, width));
  if (one_in(random, 2)) {
    int corner = 0;
    visit_float(sum_dtype(head.dtype), [&]<class Real>(Real) {
      call.operands.push_back(filled<Real>(sum_dtype(head.dtype), join(head.batch, {4}), [&] {
        const float inward = between(random, -8, 16) / 4.0f,
                    side = corner % 2 ? head.height : head.width;
        const float wild = pick<float>(random, {NAN, INFINITY, -3e38f, 3e38f});
        return corner++ % 4 < 2 ? inward : one_in(random, 10) ? wild : side - inward;
      }));
    });
  }
  return call;
}

}  // namespace

const Generator decode_v1_calls{2, decode_case<false>};
const Generator decode_v2_calls{2, decode_case<true>};

}  // namespace jaxops::testing
