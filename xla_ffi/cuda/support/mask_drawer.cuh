// Draws masks on a canvas, in each of its forms. A block takes a tile, eight pixels a thread.
#pragma once

#include "common/canvas.h"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {

constexpr int kRun = 8;  // pixels for a thread: one byte of a packed row
constexpr int kTileWidth = 64, kTileHeight = kTileThreads * kRun / kTileWidth;

// Where this thread's pixels lie in the tile.
__device__ __forceinline__ int run_start() { return threadIdx.x % (kTileWidth / kRun) * kRun; }
__device__ __forceinline__ int run_row() { return threadIdx.x / (kTileWidth / kRun); }

// Writes the kRun pixels from (x, y) on of a mask, which starts as zeros. Bit i is the pixel x + i.
__device__ __forceinline__ void write_mask_run(const Canvas& canvas, int64_t plane, int32_t x,
                                               int32_t y, unsigned bits) {
  if (!bits) return;
  uint8_t* row =
      static_cast<uint8_t*>(canvas.pixels) + (plane * canvas.height + y) * canvas.row_bytes();
  if (canvas.output != MaskOutput::kBool) {
    row[x / 8] = uint8_t(__brev(bits) >> 24);
  } else if (x + kRun <= canvas.width && is_aligned(row + x, 8)) {
    // The product moves bit i of a nibble to bit 8 i.
    const auto spread = [](unsigned nibble) { return nibble * 0x00204081u & 0x01010101u; };
    __stwb(reinterpret_cast<uint2*>(row + x), uint2{spread(bits & 15), spread(bits >> 4)});
  } else {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (bits >> i & 1) row[x + i] = 1;
    }
  }
}

struct CanvasTile {
  const Canvas& canvas;
  int64_t image;
  Window area;  // inside the image
  unsigned labelled = 0;

  // Instances come in ascending order, and `labelled` remembers the pixels that a lower one has
  // taken.
  __device__ __forceinline__ void write_run(int64_t instance, unsigned bits) {
    const int32_t x = area.x1 + run_start(), y = area.y1 + run_row();
    if (canvas.output != MaskOutput::kLabels) {
      return write_mask_run(canvas, image * canvas.instances + instance, x, y, bits);
    }
    bits &= ~labelled, labelled |= bits;
    if (!bits) return;
    int32_t* row =
        static_cast<int32_t*>(canvas.pixels) + (image * canvas.height + y) * canvas.width;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (bits >> i & 1) row[x + i] = int32_t(instance + 1);
    }
  }
};

template <class Plan>
struct DrawParams {
  Plan plan;
  int32_t tile_width, tile_height;
  Divider<int64_t> tiles_across, tiles_down;

  // Calls `draw` on each of this block's tiles that has a pixel.
  template <class Draw>
  __device__ __forceinline__ void for_each_tile(Draw draw) const {
    const int64_t jobs = plan.canvas.batch * tiles_down.divisor * tiles_across.divisor;
    for (int64_t job = blockIdx.x; job < jobs; job += gridDim.x) {
      int64_t image = job;
      const int32_t x = int32_t(tiles_across.split(image)) * tile_width;
      const int32_t y = int32_t(tiles_down.split(image)) * tile_height;
      const Window area =
          Window{x, y, x + tile_width, y + tile_height}.within(plan.canvas.visible(image));
      if (!area.empty()) draw(CanvasTile{plan.canvas, image, area});
    }
  }
};

// Launches a block for each tile of each image.
template <class Plan>
void launch_tiles(void (*kernel)(DrawParams<Plan>), const Plan& plan, int32_t tile_width,
                  int32_t tile_height, cudaStream_t stream) {
  const Canvas& canvas = plan.canvas;
  const int64_t across = ceil_div(canvas.width, tile_width),
                down = ceil_div(canvas.height, tile_height);
  launch_blocks(kernel, canvas.batch * down * across, kTileThreads, stream,
                DrawParams<Plan>{plan, tile_width, tile_height, Divider<int64_t>(across),
                                 Divider<int64_t>(down)});
}

// The run lengths of the canvas's packed pixels. It is defined with encode_rle's kernel.
void encode_packed(const Canvas& canvas, cudaStream_t stream);

// `launch` sets pixels of a canvas that has some, and that starts as zeros.
template <class Launch>
void draw_masks(const Canvas& canvas, cudaStream_t stream, Launch launch) {
  if (canvas.pixel_bytes > 0) {
    zero_async(canvas.pixels, canvas.pixel_bytes, stream);
    launch();
  }
  if (canvas.output == MaskOutput::kRunLengths) encode_packed(canvas, stream);
}

}  // namespace jaxops::cuda
