// Runs random calls through every instruction set and the host-run CUDA kernels, and demands the
// same result from all. Each back end finds a different pattern in its result buffers, so agreement
// also shows that every element was written. Corrupted calls must be refused or run safely.
//
// Usage: kernel_check CASES [FIRST_SEED]
#include <cmath>
#include <cstdio>

#include "common/overlap.h"
#include "cpu/isa.h"
#include "cuda/kernels.h"
#include "cuda/support/limits.h"
#include "testing/placed_call.h"
#include "testing/thread_pool.h"

namespace jaxops::testing {
namespace {

using Backend = std::pair<std::string, std::function<void(size_t, Call&)>>;

bool agree(const Buffer& a, const Buffer& b, double tolerance) {
  if (tolerance == 0) return std::memcmp(a.data, b.data, a.bytes()) == 0;
  bool close = true;
  visit_float(a.dtype, [&]<class T>(T) {
    for (int64_t i = 0, count = a.count(); i < count; ++i) {
      const double x = static_cast<const T*>(a.data)[i], y = static_cast<const T*>(b.data)[i];
      close &= x == y || (x != x && y != y) || std::abs(x - y) / (1 + std::abs(x)) <= tolerance;
    }
  });
  return close;
}

// An operand cannot be copied aside while a graph is captured.
bool refuses_overlap_in_a_graph(size_t target, PlacedCall call) {
  bool needs_copy = false;
  const std::vector<Buffer> operands = call.operands;
  separate_operands(call, kTargets[target].in_place,
                    [&](const Buffer&) { return needs_copy = true, nullptr; });
  call.operands = operands;
  cuda_shim::capturing = true;
  bool refused = false;
  try {
    if (needs_copy) cuda::run_target(target, call, nullptr);
  } catch (const std::invalid_argument&) {
    refused = true;
  }
  cuda_shim::capturing = false;
  return refused == needs_copy;
}

bool check_case(uint64_t seed, const std::vector<Backend>& backends) {
  Random random(seed);
  const size_t target = pick_target(random);
  Case call = kGenerators[target]->make(random);
  const bool corrupted = seed % 4 == 3;
  const Placement placement{random(), random() % 3 == 0, random() % 6 == 0};
  if (corrupted) corrupt(call, random);
  cuda::kNarrowIndexLimit = random() % 3 == 0 ? 0 : INT32_MAX;
  cuda::kMostRankedPairs = random() % 2 ? 0 : cuda::kRealMostRankedPairs;
  const auto fail = [&](const std::string& backend, const std::string& fault) {
    std::printf("seed %llu, %s, %s: %s\n", static_cast<unsigned long long>(seed),
                kTargets[target].name, backend.c_str(), fault.c_str());
    return false;
  };

  // The first run has buffers that lie apart, and gives the results that the others must.
  std::unique_ptr<PlacedCall> first;
  for (size_t b = 0; b < backends.size(); ++b) {
    const Placement used{placement.seed, placement.misaligned, placement.overlapping && b > 0};
    auto placed = std::make_unique<PlacedCall>(call, used, 0x51 + 0x11 * b);
    try {
      backends[b].second(target, *placed);
    } catch (const std::invalid_argument& error) {
      return corrupted || fail(backends[b].first, error.what());
    } catch (const std::runtime_error& error) {
      return fail(backends[b].first, error.what());
    }
    const bool comparable = first && (!corrupted || call.moves_bits);
    for (size_t r = 0; comparable && r + call.has_workspace < call.results.size(); ++r) {
      if (!agree(first->results[r], placed->results[r], call.tolerance)) {
        return fail(backends[b].first,
                    "result " + std::to_string(r) + " differs from " + backends[0].first);
      }
    }
    if (!first) first = std::move(placed);
  }
  return !placement.overlapping || refuses_overlap_in_a_graph(target, {call, placement, 0}) ||
         fail("CUDA on the host", "an overlap was not refused during capture");
}

}  // namespace
}  // namespace jaxops::testing

int main(int argc, char** argv) {
  using namespace jaxops;
  const int64_t cases = argc > 1 ? std::stoll(argv[1]) : 1000;
  const int64_t first_seed = argc > 2 ? std::stoll(argv[2]) : 0;
  testing::ThreadPool threads(3);
  const cpu::Pool pool = threads.handle();
  std::vector<cpu::Isa> isas = cpu::supported_isas();
#ifdef JAXOPS_EMULATE_AVX512
  std::erase_if(isas, [](cpu::Isa isa) { return isa.run_target == cpu::avx512::run_target; });
  isas.push_back({"avx512 through SIMDe", cpu::avx512::run_target});
#endif
  std::vector<testing::Backend> backends;
  for (const cpu::Isa isa : isas) {
    backends.push_back(
        {isa.name, [&, isa](size_t target, Call& call) { isa.run(target, call, pool); }});
  }
  backends.push_back({"CUDA on the host",
                      [](size_t target, Call& call) { cuda::run_target(target, call, nullptr); }});
  for (const auto& backend : backends) std::printf("back end: %s\n", backend.first.c_str());
  long passed = 0;
  for (int64_t seed = first_seed; seed < first_seed + cases; ++seed) {
    passed += testing::check_case(seed, backends);
  }
  std::printf("kernels: %ld passed, %ld failed\n", passed, long(cases - passed));
  return passed < cases;
}
