#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

Array reals(DType dtype, Shape dims, const std::vector<float>& values) {
  Array array;
  auto next = values.begin();
  visit_wide(dtype,
             [&]<class Real>(Real) { array = filled<Real>(dtype, dims, [&] { return *next++; }); });
  return array;
}

// Corners in tenths are inexact, and give many an IoU that is a rounding away from a threshold.
Case nms_case(Random& random, int64_t most_boxes) {
  const Shape batch = random_batch(random);
  const int64_t images = element_count(batch),
                n = one_in(random, 4) ? between(random, 70, most_boxes) : length(random, 70);
  const int64_t spread = pick(random, {3, 12, 90});
  const auto wild = [&](float usual) {
    return one_in(random, 60)
               ? pick<float>(random, {NAN, INFINITY, -INFINITY, 3e38f, -3e38f, -0.0f})
               : usual;
  };
  std::vector<float> boxes, scores, overlaps, floors;
  for (int64_t image = 0; image < images; ++image) {
    overlaps.push_back(pick<float>(random, {0.5, 0.5, 0.25, 1 / 3.0f, 0.7, 0, 1, -1, NAN}));
    floors.push_back(pick<float>(random, {-INFINITY, -INFINITY, 0}));
    for (int64_t i = 0; i < n; ++i) {
      const int64_t x = between(random, 0, spread), y = between(random, 0, spread);
      for (const int64_t edge : {x, y, x + between(random, -1, 6), y + between(random, 0, 6)}) {
        boxes.push_back(wild(edge / 10.0f));
      }
      scores.push_back(wild(between(random, -9, 30) / 8.0f));
    }
  }
  const DType box_dtype = pick(random, {kF32, kF32, kF64}),
              score_dtype = pick(random, {kF32, kF64});
  const Shape each = join(batch, {n}),
              results = join(batch, {one_in(random, 3) ? n : length(random, n + 9)});
  const bool has_classes = one_in(random, 2);
  Case call{{reals(box_dtype, join(each, {4}), boxes), reals(score_dtype, each, scores),
             reals(box_dtype, batch, overlaps), reals(score_dtype, batch, floors)},
            {{kS32, results}, {kBool, results}},
            {{"has_classes", {has_classes}}, {"has_order", {1}}}};
  // Scores that differ only in their lowest bits, so that every digit of a sort matters.
  if (one_in(random, 2)) {
    visit_wide(score_dtype, [&]<class Score>(Score) {
      auto next = scores.begin();
      const int bits = between(random, 3, std::numeric_limits<Score>::digits - 1);
      call.operands[1] = filled<Score>(score_dtype, each, [&] {
        return *next++ * (1 - std::ldexp(Score(random() % 700), -bits - 10));
      });
    });
  }
  if (has_classes) {
    call.operands.push_back(
        one_in(random, 2)
            ? filled<int8_t>(kS8, each, [&] { return between(random, -1, 1); })
            : filled<int64_t>(kS64, each, [&] { return between(random, 0, 2) << 32; }));
  }
  call.operands.push_back(noise(random, kS32, each));  // the order, which no kernel reads
  return call;
}

Case words_case(Random& random) {
  Case call = nms_case(random, 500);
  if (one_in(random, 2)) call.operands.pop_back(), call.attributes["has_order"] = {0};
  call.results.push_back({kS32, join(call.operands[2].dims, {37, 128})});
  call.has_workspace = true;
  return call;
}

Case workspace_case(Random& random) {
  Case call = nms_case(random, one_in(random, 4) ? 4500 : 600);
  call.operands.pop_back(), call.attributes.erase("has_order");
  const int32_t chunk = pick(random, {0, 0, 128, 256, 1152, 4096});
  const NmsLayout<ExactSize> layout(call.operands[1].dims.back(), chunk);
  add_opaque_workspace(call, call.operands[2].dims, layout.parts.lines);
  return call;
}

}  // namespace

const Generator nms_v1_calls{1, [](Random& random) { return nms_case(random, 900); }};
const Generator nms_v2_calls{1, words_case};
const Generator nms_v3_calls{3, workspace_case};

}  // namespace jaxops::testing
