#include <numeric>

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
  Shape order;
  for (int64_t image = 0; image < images; ++image) {
    overlaps.push_back(pick<float>(random, {0.5, 0.5, 0.25, 1 / 3.0f, 0.7, 0, 1, -1, NAN}));
    floors.push_back(pick<float>(random, {-INFINITY, -INFINITY, 0}));
    Shape candidates;
    for (int64_t i = 0; i < n; ++i) {
      const int64_t x = between(random, 0, spread), y = between(random, 0, spread);
      bool finite = true;
      for (const int64_t edge : {x, y, x + between(random, -1, 6), y + between(random, 0, 6)}) {
        finite &= std::isfinite(boxes.emplace_back(wild(edge / 10.0f)));
      }
      if (scores.emplace_back(wild(between(random, -9, 30) / 8.0f)) > floors.back() && finite)
        candidates.push_back(i);
    }
    std::stable_sort(candidates.begin(), candidates.end(), [&](int64_t a, int64_t b) {
      return scores[image * n + a] > scores[image * n + b];
    });
    candidates.resize(n, -1);
    order.insert(order.end(), candidates.begin(), candidates.end());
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
  if (has_classes) {
    call.operands.push_back(
        one_in(random, 2)
            ? filled<int8_t>(kS8, each, [&] { return between(random, -1, 1); })
            : filled<int64_t>(kS64, each, [&] { return between(random, 0, 2) << 32; }));
  }
  auto next = order.begin();
  call.operands.push_back(filled<int32_t>(kS32, each, [&] { return *next++; }));
  return call;
}

Case rounds_case(Random& random) {
  Case call = nms_case(random, one_in(random, 5) ? 2600 : 500);
  const bool has_order = one_in(random, 2);
  if (!has_order) call.operands.pop_back(), call.attributes["has_order"] = {0};
  const int64_t chunk = pick(random, {128, 256, 1152, 4096});
  Shape batch = call.operands[1].dims;
  const int64_t n = batch.back();
  batch.pop_back();
  call.results.push_back(
      {kS32, join(batch, {NmsWorkspace::rows(chunk, has_order ? 0 : n), chunk})});
  call.has_workspace = true;
  return call;
}

}  // namespace

const Generator nms_v1_calls{2, [](Random& random) { return nms_case(random, 900); }};
const Generator nms_v2_calls{2, rounds_case};

}  // namespace jaxops::testing
