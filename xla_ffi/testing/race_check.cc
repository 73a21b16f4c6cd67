// Runs random calls through the host-run CUDA kernels, under a monitor that fails a launch for a
// race or for a read of unwritten shared memory.
//
// Usage: race_check CASES [FIRST_SEED]
#include <cstdio>

#include "cuda/kernels.h"
#include "cuda/support/limits.h"
#include "monitor.h"
#include "testing/placed_call.h"

namespace jaxops::testing {
namespace {

bool check_case(uint64_t seed) {
  Random random(seed);
  const size_t target = pick_target(random);
  const Case call = kGenerators[target]->make(random);
  PlacedCall placed(call, {random(), random() % 3 == 0, false}, 0x51);
  // Few blocks show races between the jobs of one block, and many show those between any two jobs.
  cuda::kMaxBlocks = random() % 2 ? cuda::kFewBlocks : cuda::kRealMaxBlocks;
  cuda::kMostRankedPairs = random() % 2 ? 0 : cuda::kRealMostRankedPairs;

  cuda_shim::Monitor monitor(true);
  for (const auto* buffers : {&placed.operands, &placed.results}) {
    for (const Buffer& buffer : *buffers) monitor.watch(buffer.data, buffer.bytes());
  }
  // Only a retired target may allocate, and the shim refuses that inside a graph.
  cuda_shim::capturing = !kTargets[target].is_retired_on_cuda();
  try {
    cuda::run_target(target, placed, nullptr);
  } catch (const std::exception& error) {
    std::printf("seed %llu, %s, launch %zu: %s\n", static_cast<unsigned long long>(seed),
                kTargets[target].name, monitor.launches().size(), error.what());
    return false;
  }
  return true;
}

}  // namespace
}  // namespace jaxops::testing

int main(int argc, char** argv) {
  const int64_t cases = argc > 1 ? std::stoll(argv[1]) : 1000;
  const int64_t first_seed = argc > 2 ? std::stoll(argv[2]) : 0;
  long passed = 0;
  for (int64_t seed = first_seed; seed < first_seed + cases; ++seed) {
    passed += jaxops::testing::check_case(seed);
  }
  std::printf("races: %ld passed, %ld failed\n", passed, long(cases - passed));
  return passed < cases;
}
