// The points in the order of their cells, with all that the gradient of the value needs of them.
#pragma once

#include "cuda/kernels/sample/path.cuh"

namespace jaxops::cuda {

struct alignas(8) PlaceRange {
  uint32_t begin, end;
};

// A segment is the points of one head of one image. Places count from the start of a segment.
template <class Real>
struct SortedPoints {
  // [segments, places]. The key is the cell, or the count of cells for a point that lies in none.
  // The value is the point's query.
  const Keyed* order;
  const Real* weights;       // [segments, places, corners]
  const PlaceRange* ranges;  // [segments, cells]
};

// Points of one cell stay in their order, so sums over them repeat from run to run.
template <class Real, class P>
SortedPoints<Real> sort_points(const ValueTransposePlan& plan, const Workspace& workspace,
                               cudaStream_t stream);

}  // namespace jaxops::cuda
