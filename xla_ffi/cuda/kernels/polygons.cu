// Fills polygons. A few warps share the tiles of an instance's box, and each lane holds a row of a
// tile as bits. The lanes read 32 vertices at a time and vote on the edges that reach the tile. For
// each of those, every lane then finds its own row's crossing, and flips its bits from there on.
#include "cuda/kernels.h"
#include "cuda/support/mask_drawer.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kWords = 4, kColumns = 32 * kWords;

struct PolygonParams {
  PolygonsPlan plan;
  int64_t warps;
  Divider<int64_t> sharers, instances;  // the warps of an instance, and the instances of an image
};

// A lane's row of a tile. Bit i of word w is the column 32 w + i.
struct RowBits {
  unsigned words[kWords] = {};

  __device__ __forceinline__ void flip_from(int column) {
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      const int shift = column - 32 * w;
      if (shift < 32) words[w] ^= kWholeWarp << greater(shift, 0);
    }
  }

  // The word `index` of the row that `lane` holds.
  __device__ __forceinline__ unsigned word_of(int lane, int index) const {
    unsigned chosen = 0;
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      const unsigned word = __shfl_sync(kWholeWarp, words[w], lane);
      if (w == index) chosen = word;
    }
    return chosen;
  }
};

__device__ __forceinline__ Vertex of_lane(Vertex vertex, int lane) {
  return {__shfl_sync(kWholeWarp, vertex.x, lane), __shfl_sync(kWholeWarp, vertex.y, lane)};
}

struct Outlines {
  const Vertex* vertices;
  int32_t slots;

  __device__ __forceinline__ Vertex at(int32_t slot) const {
    return slot < slots ? vertices[slot] : Vertex{NAN, NAN};
  }

  // Drops the padding at the end, and returns the box around the rest.
  __device__ __forceinline__ Extent trim() {
    Extent own;
    int32_t end = 0;
    for (int32_t slot = threadIdx.x % kWarp; slot < slots; slot += kWarp) {
      if (const Vertex vertex = vertices[slot]; vertex.is_finite()) own.add(vertex), end = slot + 1;
    }
    slots = warp_max(end);
    return {warp_min(own.x1), warp_min(own.y1), warp_max(own.x2), warp_max(own.y2)};
  }

  // Bits beyond the tile's last column mean nothing.
  __device__ __forceinline__ RowBits fill(Window tile) const {
    const int lane = threadIdx.x % kWarp;
    const int32_t y = tile.y1 + lane;
    RowBits inside, parity;
    int32_t open_start = 0;  // of the outline that goes on from the vertices before
#pragma unroll 1
    for (int32_t first = 0; first < slots; first += kWarp) {
      // Each lane has the edge that starts at its vertex. An outline's last goes back to its start.
      const Vertex from = at(first + lane);
      Vertex to = at(first + lane + 1);
      const unsigned gaps = __ballot_sync(kWholeWarp, !from.is_finite());
      const auto start_after = [&](unsigned some) {
        return some ? first + kWarp - __clz(some) : open_start;
      };
      const bool closes = from.is_finite() && !to.is_finite();
      if (closes) to = vertices[start_after(gaps & ((1u << lane) - 1))];
      open_start = start_after(gaps);

      const Edge own(from, to);
      const unsigned closing = __ballot_sync(kWholeWarp, closes);
      const unsigned crossing =
          __ballot_sync(kWholeWarp, from.is_finite() && own.first_row(tile) < own.end_row(tile));
#pragma unroll 1
      for (unsigned left = crossing | closing; left; left &= left - 1) {
        const int owner = __ffs(left) - 1;
        const Edge edge(of_lane(from, owner), of_lane(to, owner));
        if (edge.first_row(tile) <= y && y < edge.end_row(tile)) {
          parity.flip_from(edge.first_flipped(y, edge.slope(), tile) - tile.x1);
        }
        if (closing >> owner & 1) {
#pragma unroll
          for (int w = 0; w < kWords; ++w) inside.words[w] |= parity.words[w];
          parity = {};
        }
      }
    }
    return inside;
  }
};

// Neighbouring lanes write neighbouring runs of a row.
__device__ __forceinline__ void write_mask(const Canvas& canvas, int64_t plane, Window tile,
                                           const RowBits& inside) {
  constexpr int kRuns = kColumns / kRun;
  const int lane = threadIdx.x % kWarp, column = lane % kRuns * kRun;
  const unsigned real = (1u << clip(tile.x2 - tile.x1 - column, 0, kRun)) - 1;
#pragma unroll 1
  for (int row = lane / kRuns; row < kWarp; row += kWarp / kRuns) {
    const unsigned bits = inside.word_of(row, column / 32) >> column % 32 & real;
    write_mask_run(canvas, plane, tile.x1 + column, tile.y1 + row, bits);
  }
}

// The instances of an image share its plane. Each offers its place counted from the end, so that
// the maximum is the lowest instance, and zero is none.
__device__ __forceinline__ void offer_label(const Canvas& canvas, int64_t image, int32_t offer,
                                            Window tile, const RowBits& inside) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int32_t y = tile.y1; y < tile.y2; ++y) {
    int32_t* row =
        static_cast<int32_t*>(canvas.pixels) + (image * canvas.height + y) * canvas.width;
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      const int32_t x = tile.x1 + 32 * w + lane;
      const unsigned word = __shfl_sync(kWholeWarp, inside.words[w], y - tile.y1);
      if (word >> lane & 1 && x < tile.x2) atomicMax(row + x, offer);
    }
  }
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    polygons_kernel(const __grid_constant__ PolygonParams p) {
  const Canvas& canvas = p.plan.canvas;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < p.warps; item += warp_item_stride()) {
    int64_t instance = item;
    const auto share = unsigned(p.sharers.split(instance));
    Outlines outlines{p.plan.vertices + instance * p.plan.slots, p.plan.slots};
    const Window box = outlines.trim().pixels({0, 0, canvas.width, canvas.height});
    if (box.empty()) continue;

    // Tiles start on a whole sector of a row of bools.
    const int32_t left = box.x1 / 32 * 32;
    const unsigned across = (box.x2 - left + kColumns - 1) / kColumns;
    const unsigned down = (box.y2 - box.y1 + kWarp - 1) / kWarp;
#pragma unroll 1
    for (unsigned column = share, row = 0;; column += unsigned(p.sharers.divisor)) {
      row += column / across, column %= across;
      if (row >= down) break;
      const int32_t x = left + column * kColumns, y = box.y1 + row * kWarp;
      const Window tile{x, y, lesser(x + kColumns, box.x2), lesser(y + kWarp, box.y2)};
      const RowBits inside = outlines.fill(tile);
      if (canvas.output == MaskOutput::kLabels) {
        int64_t image = instance;
        const auto offer = int32_t(canvas.instances - p.instances.split(image));
        offer_label(canvas, image, offer, tile, inside);
      } else {
        write_mask(canvas, instance, tile, inside);
      }
    }
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    polygon_labels_kernel(const __grid_constant__ Canvas canvas) {
  int32_t* labels = static_cast<int32_t*>(canvas.pixels);
  for (int64_t i = first_item<int64_t>(); i < canvas.pixel_bytes / 4; i += item_stride<int64_t>()) {
    if (const int32_t offer = labels[i]) labels[i] = int32_t(canvas.instances) - offer + 1;
  }
}

}  // namespace

void run(const PolygonsPlan& plan, cudaStream_t stream) {
  const Canvas& canvas = plan.canvas;
  draw_masks(canvas, stream, [&] {
    const int64_t instances = canvas.batch * canvas.instances;
    if (instances == 0) return;
    // Most boxes are small, and leave most of their warps idle. These keep the GPU full even so.
    const int64_t tiles = ceil_div(canvas.width, kColumns) * ceil_div(canvas.height, kWarp);
    const int64_t sharers = lesser(tiles, ceil_div(4 * kThreadsToFill / kWarp, instances));
    const PolygonParams p{plan, instances * sharers, Divider<int64_t>(sharers),
                          Divider<int64_t>(canvas.instances)};
    launch_items(polygons_kernel, p.warps * kWarp, stream, p);
    if (canvas.output == MaskOutput::kLabels) {
      launch_items(polygon_labels_kernel, canvas.pixel_bytes / 4, stream, canvas);
    }
  });
}

}  // namespace jaxops::cuda
