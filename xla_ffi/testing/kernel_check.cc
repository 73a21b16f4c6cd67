// Runs random calls through every instruction set and the host-run CUDA kernels, and demands the
// same result from all. Each back end finds a different pattern in its result buffers, so agreement
// also shows that every element was written. Corrupted calls must be refused or run safely.
//
// Usage: kernel_check CASES [FIRST_SEED]
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>

#include "cpu/isa.h"
#include "cuda/kernels.h"
#include "testing/random_calls.h"
#include "testing/thread_pool.h"

namespace jaxops::testing {
namespace {

using Backend = std::pair<std::string, std::function<void(const Plan&)>>;

// A case in memory of its own. Buffers end where their allocations do, and start either aligned
// or one element further on.
class PlacedCall final : public Call {
 public:
  PlacedCall(const Case& call, bool misaligned, int pattern) : case_(call) {
    for (const Array& array : call.operands) {
      operands.push_back(place(array, misaligned));
      std::copy(array.bytes.begin(), array.bytes.end(), static_cast<char*>(operands.back().data));
    }
    for (const Array& array : call.results) {
      results.push_back(place(array, misaligned));
      std::memset(results.back().data, pattern, results.back().bytes());
    }
  }

  Dims integers(std::string_view name) const override {
    return case_.attributes.at(std::string(name));
  }
  double real(std::string_view) const override { return case_.threshold; }

  void run(const Backend& backend) const {
    for (const Target& target : kTargets) {
      if (target.name == case_.target) backend.second(target.plan(*this));
    }
  }

 private:
  Buffer place(const Array& array, bool misaligned) {
    const int width = byte_width(array.dtype), offset = misaligned ? lesser(width, 8) : 0;
    storage_.emplace_back(new char[offset + element_count(array.dims) * width]);
    return {storage_.back().get() + offset, array.dtype, array.dims};
  }

  const Case& case_;
  std::vector<std::unique_ptr<char[]>> storage_;
};

bool agree(const Buffer& a, const Buffer& b, double tolerance) {
  if (tolerance == 0) return std::memcmp(a.data, b.data, a.bytes()) == 0;
  bool close = true;
  visit_float(a.dtype, [&]<class T>(T) {
    for (int64_t i = 0, count = a.count(); i < count; ++i) {
      const double x = static_cast<const T*>(a.data)[i], y = static_cast<const T*>(b.data)[i];
      close &= std::abs(x - y) <= tolerance * (1 + std::abs(x));
    }
  });
  return close;
}

bool check_case(uint64_t seed, const std::vector<Backend>& backends) {
  Random random(seed);
  Case call = random_case(random);
  const bool corrupted = seed % 4 == 3, misaligned = random() % 3 == 0;
  if (corrupted) corrupt(call, random);
  cuda_shim::force_wide_indices = random() % 3 == 0;

  std::unique_ptr<PlacedCall> first;
  for (size_t b = 0; b < backends.size(); ++b) {
    auto placed = std::make_unique<PlacedCall>(call, misaligned, 0x51 + 0x11 * b);
    std::string fault;
    try {
      placed->run(backends[b]);
    } catch (const std::invalid_argument& error) {
      if (corrupted) return true;
      fault = error.what();
    } catch (const std::runtime_error& error) {
      fault = error.what();
    }
    // Corrupted data can hold anything, so only data movement still has one right answer.
    const bool comparable = !corrupted || call.target == "jaxops_remap_v1";
    for (size_t r = 0; first && comparable && r + call.has_workspace < call.results.size(); ++r) {
      if (!agree(first->results[r], placed->results[r], call.tolerance)) {
        fault += "result " + std::to_string(r) + " differs from " + backends[0].first;
      }
    }
    if (!fault.empty()) {
      std::printf("seed %lu, %s, %s: %s\n", seed, call.target.c_str(), backends[b].first.c_str(),
                  fault.c_str());
      return false;
    }
    if (!first) first = std::move(placed);
  }
  return true;
}

}  // namespace
}  // namespace jaxops::testing

int main(int argc, char** argv) {
  using namespace jaxops;
  const uint64_t cases = argc > 1 ? std::stoull(argv[1]) : 1000;
  const uint64_t first_seed = argc > 2 ? std::stoull(argv[2]) : 0;
  testing::ThreadPool threads(3);
  const cpu::Pool pool = threads.handle();
  std::vector<testing::Backend> backends{
      {"CUDA on the host", [](const Plan& plan) { cuda::run_plan(plan, nullptr); }}};
  for (const cpu::Isa isa : cpu::supported_isas()) {
    backends.push_back({isa.name, [&, isa](const Plan& plan) { isa.run(plan, pool); }});
  }
  for (const auto& backend : backends) std::printf("back end: %s\n", backend.first.c_str());
  uint64_t passed = 0;
  for (uint64_t seed = first_seed; seed < first_seed + cases; ++seed) {
    passed += testing::check_case(seed, backends);
  }
  std::printf("kernels: %lu passed, %lu failed\n", passed, cases - passed);
  return passed < cases;
}
