// The later passes, by divide and conquer. The j of the lowest parabola never falls along a line.
// So once it is known at two pixels, the pixel halfway between them need only try the j from one to
// the other. Each halving then tries about every j once, whatever the line holds.
//
// A warp takes a line. A lane searches a short range by itself, and the warp shares each long one.
#include <bit>

#include "cuda/kernels/distance/passes.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kLongestAlone = 24;

struct EnvelopeParams {
  DistancePlan plan;
  const float* squares;
  uint16_t* nearest;
  float* result;
  int axis;
  bool is_last;
  int32_t length, first_half;
  int64_t lines;
  Divider<int64_t> middle, slow;  // the sides of the other two axes
  int32_t strides[3];             // in the result, of the slow axis, the middle one and this
};

struct Candidate {
  float square;
  int32_t j;
};

// The lowest of every `step`-th parabola from `first` up to and including `last`.
__device__ __forceinline__ Candidate search(const float* squares, float spacing, int32_t x,
                                            int32_t first, int32_t last, int step) {
  Candidate best{INFINITY, lesser(first, last)};
#pragma unroll 2
  for (int32_t j = first; j <= last; j += step) {
    const float along = float(x - j) * spacing, square = squares[j] + along * along;
    if (square < best.square) best = {square, j};
  }
  return best;
}

__device__ __forceinline__ Candidate lowest_in_warp(Candidate own) {
  const float least = warp_min(own.square);
  const unsigned holders = __ballot_sync(kWholeWarp, own.square == least);
  return {least, __shfl_sync(kWholeWarp, own.j, __ffs(holders) - 1)};
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    distance_envelope_kernel(const __grid_constant__ EnvelopeParams p) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int64_t group = blockIdx.x; group * kBlockWarps < p.lines; group += gridDim.x) {
    const int64_t line = group * kBlockWarps + threadIdx.x / kWarp;
    const int32_t length = line < p.lines ? p.length : 0;
    int64_t image = lesser(line, p.lines - 1);
    const float* squares = p.squares + image * p.length;
    uint16_t* nearest = p.nearest + image * p.length;
    const int32_t middle = p.middle.split(image), slow = p.slow.split(image);
    float* result =
        p.result + image * p.plan.shape.pixels() + (slow * p.strides[0] + middle * p.strides[1]);
    const float spacing = p.plan.spacing(image, p.axis);
    const bool is_valid = p.plan.has_valid_spacing(image);

    // The pixels of a round are those whose x + 1 is an odd multiple of `half`.
#pragma unroll 1
    for (int32_t half = p.first_half; half > 0; half /= 2) {
#pragma unroll 1
      for (int32_t first = half - 1; first < length; first += 2 * half * kWarp) {
        const int32_t x = first + 2 * half * lane;
        int32_t low = 0, high = -1;
        if (x < length) {
          low = x >= half ? nearest[x - half] : 0;
          high = x + half < length ? nearest[x + half] : length - 1;
        }
        const bool is_long = high - low >= kLongestAlone;
        Candidate best = search(squares, spacing, x, low, is_long ? low : high, 1);
#pragma unroll 1
        for (unsigned left = __ballot_sync(kWholeWarp, is_long); left; left &= left - 1) {
          const int owner = __ffs(left) - 1;
          const Candidate found =
              lowest_in_warp(search(squares, spacing, first + 2 * half * owner,
                                    __shfl_sync(kWholeWarp, low, owner) + lane,
                                    __shfl_sync(kWholeWarp, high, owner), kWarp));
          if (lane == owner) best = found;
        }
        if (x >= length) continue;
        nearest[x] = best.j;
        result[x * p.strides[2]] = !p.is_last ? best.square : is_valid ? sqrtf(best.square) : NAN;
      }
      __syncthreads();
    }
  }
}

}  // namespace

void lower_lines(const DistancePlan& plan, const float* squares, AxisOrder order, uint16_t* nearest,
                 PassResult result, cudaStream_t stream) {
  const auto [slow, middle, axis] = order.axes;
  const int32_t length = plan.side(axis);
  const int64_t lines = plan.shape.batch * plan.side(slow) * plan.side(middle);
  launch_items(distance_envelope_kernel, lines * kWarp, stream,
               {plan,
                squares,
                nearest,
                result.data,
                axis,
                result.is_last,
                length,
                int32_t(std::bit_floor(uint32_t(length))),
                lines,
                Divider<int64_t>(plan.side(middle)),
                Divider<int64_t>(plan.side(slow)),
                {result.order.stride_of(slow, plan), result.order.stride_of(middle, plan),
                 result.order.stride_of(axis, plan)}});
}

}  // namespace jaxops::cuda
