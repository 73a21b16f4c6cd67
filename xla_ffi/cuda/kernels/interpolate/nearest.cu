// The nearest modes. A thread copies one word of one column's pixels, for a band of rows. Finding a
// source pixel takes one product, so there are no tables.
#include "cuda/kernels/interpolate/passes.cuh"

namespace jaxops::cuda {
namespace {

template <class Index>
struct NearestParams {
  InterpolatePlan plan;
  Index items, band_rows;
  int element_bytes;
  Divider<Index> words, columns, bands;
};

// A word may hold several elements, or be a part of one.
template <class W>
__device__ __forceinline__ W fill_word(const uint8_t* element, int element_bytes, unsigned word) {
  uint8_t bytes[sizeof(W)];
#pragma unroll
  for (unsigned b = 0; b < sizeof(W); ++b) {
    bytes[b] = element[(word * sizeof(W) + b) & (element_bytes - 1)];
  }
  W fill;
  memcpy(&fill, bytes, sizeof fill);
  return fill;
}

template <class W, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    interpolate_nearest_kernel(const __grid_constant__ NearestParams<Index> p) {
  const InterpolatePlan& plan = p.plan;
  const Index h = plan.input_sides[0], w = plan.input_sides[1], height = plan.output_sides[0];
  const Index words = p.words.divisor, pitch = p.columns.divisor * words;
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index image = item;
    const Index word = p.words.split(image);
    const int32_t x = p.columns.split(image), top = p.bands.split(image) * p.band_rows;
    const ImagePlace place = plan.place_of(image);
    const Window target = place.target;
    const NearestPixel row(plan.mode.filter, place.source.y2, target.y2 - target.y1,
                           plan.ratios[0]);
    const NearestPixel column(plan.mode.filter, place.source.x2, target.x2 - target.x1,
                              plan.ratios[1]);
    const W* source = static_cast<const W*>(plan.input) + word;
    W* result = static_cast<W*>(plan.output) + ((image * height + top) * pitch + x * words + word);
    const Index first = image * h * w + column(greater(x - target.x1, 0));
#pragma unroll 2
    for (int32_t y = top; y < lesser<Index>(top + p.band_rows, height); ++y, result += pitch) {
      if (target.contains(x, y)) {
        __stwb(result, __ldg(source + (first + row(y - target.y1) * w) * words));
      } else {
        const auto* value = static_cast<const uint8_t*>(plan.values) + image * p.element_bytes;
        __stwb(result, fill_word<W>(value, p.element_bytes, word));
      }
    }
  }
}

}  // namespace

void copy_nearest(const InterpolatePlan& plan, cudaStream_t stream) {
  const auto [height, width] = plan.output_sides;
  const int64_t pixel = plan.channels * element_bytes(plan.dtype);
  const uintptr_t addresses =
      reinterpret_cast<uintptr_t>(plan.input) | reinterpret_cast<uintptr_t>(plan.output);
  const int word_bytes = 1 << std::countr_zero(addresses | pixel | 16);
  const int64_t words = pixel / word_bytes;
  const int band_rows = rows_per_thread(plan.batch * height * width * words);
  const int64_t bands = ceil_div(height, band_rows), items = plan.batch * bands * width * words;
  visit_element(word_bytes, [&]<class Element>(Element) {
    using W = std::conditional_t<sizeof(Element) < 8, Element, Word<sizeof(Element)>>;
    visit_index(largest_index(plan) / plan.channels * words, [&]<class Index>(Index) {
      launch_items(interpolate_nearest_kernel<W, Index>, items, stream,
                   {plan, Index(items), band_rows, element_bytes(plan.dtype), Divider<Index>(words),
                    Divider<Index>(width), Divider<Index>(bands)});
    });
  });
}

}  // namespace jaxops::cuda
