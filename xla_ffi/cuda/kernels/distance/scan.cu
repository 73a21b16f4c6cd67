// The first pass, with no thread that walks a line. The zeros of each 32 pixels become a word of
// bits, a warp finds the nearest zero on each side of every word, and each pixel reads its word.
#include "cuda/kernels/distance/passes.cuh"

namespace jaxops::cuda {
namespace {

// More steps than any line has.
constexpr uint32_t kNoZero = INT32_MAX;

struct alignas(16) ZeroWord {
  unsigned bits;
  int32_t before, after;  // the nearest zeros outside the word, or -1
  int32_t unused;
};
static_assert(sizeof(ZeroWord) == DistanceLayout<ExactSize>::kWordBytes);

// The batch is an array [outer, length, inner], and the words are [outer, words, inner].
struct ScanParams {
  DistancePlan plan;
  ZeroWord* words;
  float* result;
  int axis;
  bool is_last;
  int64_t outer, image_words;
  int32_t length;
  Divider<int64_t> inner, word_count, pixels;

  // For the last launch: the sides of the result's two faster axes, and for each of its axes, the
  // step through the words, or 0 for `axis`.
  Divider<int32_t> sides[2];
  int32_t word_steps[3];
  int place;  // of `axis` among them
};

__global__ void __launch_bounds__(kBlockThreads, 4)
    distance_bits_kernel(const __grid_constant__ ScanParams p) {
  const int64_t inner = p.inner.divisor, items = p.outer * p.word_count.divisor * inner;
#pragma unroll 1
  for (int64_t item = first_item<int64_t>(); item < items; item += item_stride<int64_t>()) {
    int64_t outer = item;
    const int64_t line = p.inner.split(outer), first = p.word_count.split(outer) * kWarp;
    const uint8_t* pixels = p.plan.mask + (outer * p.length + first) * inner + line;
    const int count = lesser<int64_t>(kWarp, p.length - first);
    unsigned bits = 0;
#pragma unroll 8
    for (int k = 0; k < count; ++k) bits |= unsigned(pixels[k * int32_t(inner)] == 0) << k;
    p.words[item].bits = bits;
  }
}

// A warp takes a line, from one of its ends.
__global__ void __launch_bounds__(kBlockThreads, 4)
    distance_sides_kernel(const __grid_constant__ ScanParams p) {
  const int lane = threadIdx.x % kWarp;
  const int32_t inner = p.inner.divisor, count = p.word_count.divisor;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < 2 * p.outer * inner; item += warp_item_stride()) {
    const bool is_forward = item % 2 == 0;
    int64_t outer = item / 2;
    const int64_t line = p.inner.split(outer);
    ZeroWord* words = p.words + outer * count * inner + line;
    int32_t carried = -1;
#pragma unroll 1
    for (int32_t nth = lane; nth - lane < count; nth += kWarp) {
      const int32_t word = is_forward ? nth : count - 1 - nth;
      const unsigned bits = nth < count ? words[word * inner].bits : 0;
      const int32_t latest =
          word * kWarp + (is_forward ? kWarp - 1 - __clz(bits) : __ffs(bits) - 1);
      const unsigned holders = __ballot_sync(kWholeWarp, bits != 0);
      const unsigned earlier = holders & ~(~0u << lane);
      const int32_t nearest = __shfl_sync(kWholeWarp, latest, kWarp - 1 - __clz(earlier | 1));
      if (nth < count) {
        ZeroWord& own = words[word * inner];
        (is_forward ? own.before : own.after) = earlier ? nearest : carried;
      }
      if (holders) carried = __shfl_sync(kWholeWarp, latest, kWarp - 1 - __clz(holders));
    }
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    distance_squares_kernel(const __grid_constant__ ScanParams p) {
  const int64_t items = p.plan.shape.batch * p.pixels.divisor;
#pragma unroll 1
  for (int64_t item = first_item<int64_t>(); item < items; item += item_stride<int64_t>()) {
    int64_t image = item;
    int32_t slow = p.pixels.split(image);
    const int32_t fast = p.sides[1].split(slow), middle = p.sides[0].split(slow);
    const int32_t at = p.place == 0 ? slow : p.place == 1 ? middle : fast, bit = at % kWarp;
    const int32_t index = slow * p.word_steps[0] + middle * p.word_steps[1] +
                          fast * p.word_steps[2] + at / kWarp * int32_t(p.inner.divisor);
    const uint4 word =
        __ldg(reinterpret_cast<const uint4*>(p.words + image * p.image_words + index));
    const unsigned behind = word.x << (kWarp - 1 - bit), ahead = word.x >> bit;
    const int32_t before = word.y, after = word.z;
    const uint32_t back = behind ? __clz(behind) : before < 0 ? kNoZero : at - before;
    const uint32_t forth = ahead ? __ffs(ahead) - 1 : after < 0 ? kNoZero : after - at;
    const uint32_t steps = lesser(back, forth);
    const float distance =
        steps == kNoZero ? INFINITY : float(steps) * p.plan.spacing(image, p.axis);
    p.result[item] = !p.is_last                        ? distance * distance
                     : p.plan.has_valid_spacing(image) ? distance
                                                       : NAN;
  }
}

}  // namespace

void scan_lines(const DistancePlan& plan, int axis, void* words, PassResult result,
                cudaStream_t stream) {
  const int64_t pixels = plan.shape.pixels(), length = plan.side(axis), inner = plan.stride(axis);
  const int64_t word_count = ceil_div(length, kWarp), lines = pixels / length;
  ScanParams p{.plan = plan,
               .words = static_cast<ZeroWord*>(words),
               .result = result.data,
               .axis = axis,
               .is_last = result.is_last,
               .outer = plan.shape.batch * lines / inner,
               .image_words = lines * word_count,
               .length = int32_t(length),
               .inner = Divider<int64_t>(inner),
               .word_count = Divider<int64_t>(word_count),
               .pixels = Divider<int64_t>(pixels),
               .sides = {Divider<int32_t>(plan.side(result.order.axes[1])),
                         Divider<int32_t>(plan.side(result.order.axes[2]))},
               .word_steps = {},
               .place = 0};
  for (int place = 0; place < 3; ++place) {
    const int other = result.order.axes[place];
    if (other == axis) p.place = place;
    if (other > axis) p.word_steps[place] = plan.stride(other);
    if (other < axis) p.word_steps[place] = plan.stride(other) / length * word_count;
  }
  launch_items(distance_bits_kernel, plan.shape.batch * p.image_words, stream, p);
  launch_items(distance_sides_kernel, 2 * plan.shape.batch * lines * kWarp, stream, p);
  launch_items(distance_squares_kernel, plan.shape.batch * pixels, stream, p);
}

}  // namespace jaxops::cuda
