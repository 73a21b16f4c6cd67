// Tests the monitor, on small kernels whose faults and counts are known.
#include <algorithm>
#include <cstdio>

#include "monitor.h"

namespace {

using namespace cuda_shim;
using Kernel = void (*)(int*);

constexpr int kThreads = 64, kBlocks = 2;

int own() { return blockIdx.x * kThreads + threadIdx.x; }
int neighbour() { return (threadIdx.x + 1) % kThreads; }

template <bool waits_to_read, bool waits_to_overwrite>
void pass_along(int* data) {
  __shared__ int values[kThreads];
  for (int round = 0; round < 2; ++round) {
    values[threadIdx.x] = data[own()];
    if (waits_to_read) __syncthreads();
    data[own()] = values[neighbour()];
    if (waits_to_overwrite) __syncthreads();
  }
}

void write_one_word(int* data) { data[blockIdx.x] = 1; }

void write_own_byte(int* data) { reinterpret_cast<char*>(data)[own()] = 1; }

void trust_a_vote(int* data) {
  __shared__ int values[kThreads];
  values[threadIdx.x] = data[own()];
  __ballot_sync(0xffffffff, true);
  data[own()] = values[threadIdx.x ^ 1];
}

// The writer is also the last thread to have read.
void overwrite_what_all_read(int* data) {
  if (blockIdx.x > 0) return;
  const int seen = data[0];
  if (threadIdx.x == kThreads - 1) data[0] = seen + 1;
  if (threadIdx.x < kThreads - 1) data[1 + threadIdx.x] = seen;
}

template <int reader>
void read_another_block(int* data) {
  data[own()] = blockIdx.x == reader ? data[(own() + kThreads) % (2 * kThreads)] : 0;
}

void overlap_vectors(int* data) {
  if (threadIdx.x > 0) return;
  if (blockIdx.x == 0) __stwb(reinterpret_cast<uint4*>(data), uint4{1, 2, 3, 4});
  if (blockIdx.x == 1) data[8] = __ldg(reinterpret_cast<const uint2*>(data) + 1).y;
}

// The second block finds what the first left, which a GPU does not promise.
void trust_an_earlier_block(int* data) {
  __shared__ int values[kThreads];
  if (blockIdx.x == 0) values[threadIdx.x] = data[own()];
  __syncthreads();
  data[own()] = values[neighbour()];
}

template <bool zeroes, bool waits_to_add, bool waits_to_read>
void count_threads(int* data) {
  __shared__ int count;
  if (zeroes && threadIdx.x == 0) count = 0;
  if (waits_to_add) __syncthreads();
  atomicAdd(&count, 1);
  if (waits_to_read) __syncthreads();
  data[own()] = count;
}

template <bool reads>
void count_blocks(int* data) {
  if (threadIdx.x > 0) return;
  atomicAdd(data, 1);
  if (reads && blockIdx.x == 1) data[1] = data[0];
}

int read_volatile(const int* from) { return *static_cast<const volatile int*>(from); }

// Each thread reads the least so far, and offers a value of its own.
template <bool is_volatile>
void lower_one_word(int* data) {
  const int seen = is_volatile ? read_volatile(data) : data[0];
  const int replaced = atomicMin(data, -own() - 1);
  data[kBlocks * kThreads + own()] = replaced != seen;
}

void write_what_others_watch(int* data) {
  if (own() == 0) data[0] = 1;
  if (own() == 1) data[1] = read_volatile(data);
}

template <int adder>
void add_to_a_maximum(int* data) {
  own() == adder ? atomicAdd(data, 1) : atomicMax(data, own());
}

void add_past_32_bits(int* data) {
  atomicAdd(reinterpret_cast<unsigned long long*>(data), 1ull << 31);
}

void fill(int* data) { data[own()] = 1; }
void read_what_was_filled(int* data) { data[2 * kThreads + own()] = data[own() ^ kThreads]; }

struct Outcome {
  cudaError_t fault = cudaSuccess;
  LaunchCounts counts;  // of the last launch
  std::vector<int> memory;
};

Outcome run(std::initializer_list<Kernel> kernels) {
  alignas(16) static int memory[4 * kThreads];
  std::ranges::fill(memory, 0);
  Monitor monitor(true);
  monitor.watch(memory, sizeof memory);
  Outcome outcome;
  for (const Kernel kernel : kernels) {
    int* data = memory;
    void* arguments[] = {&data};
    if (!outcome.fault)
      outcome.fault = cudaLaunchKernel(kernel, kBlocks, kThreads, arguments, 0, nullptr);
  }
  outcome.counts = monitor.launches().back();
  outcome.memory.assign(memory, std::end(memory));
  return outcome;
}

}  // namespace

int main() {
  int passed = 0, failed = 0;
  const auto expect = [&](const char* name, bool holds) {
    if (!holds) std::printf("monitor: wrong about %s\n", name);
    ++(holds ? passed : failed);
  };
  const Outcome sound = run({pass_along<true, true>});
  expect("a sound kernel", !sound.fault);
  expect("blocks", sound.counts.blocks == kBlocks);
  expect("barriers", sound.counts.barriers == 4);
  expect("the longest chain", sound.counts.chain == 4);
  expect("all loads", sound.counts.total_loads == 2 * kBlocks * kThreads);
  expect("neighbouring bytes", !run({write_own_byte}).fault);
  expect("two launches", !run({fill, read_what_was_filled}).fault);

  expect("a read that comes too soon", run({pass_along<false, true>}).fault);
  expect("a write that comes too soon", run({pass_along<true, false>}).fault == kRaceInBlock);
  expect("two writes", run({write_one_word}).fault == kRaceInBlock);
  expect("a vote as a barrier", run({trust_a_vote}).fault == kRaceInBlock);
  expect("several readers", run({overwrite_what_all_read}).fault == kRaceInBlock);
  expect("a later block's write", run({read_another_block<0>}).fault == kRaceAcrossBlocks);
  expect("an earlier block's write", run({read_another_block<1>}).fault == kRaceAcrossBlocks);
  expect("vectors", run({overlap_vectors}).fault == kRaceAcrossBlocks);
  expect("stale shared memory", run({trust_an_earlier_block}).fault == kUnwrittenShared);
  expect("atomic sums", !run({count_threads<true, true, true>, count_blocks<false>}).fault);
  expect("a sum from nothing", run({count_threads<false, true, true>}).fault == kUnwrittenShared);
  expect("a sum that starts too soon", run({count_threads<true, false, true>}).fault);
  expect("an unfinished sum", run({count_threads<true, true, false>}).fault == kRaceInBlock);
  expect("another block's sum", run({count_blocks<true>}).fault == kRaceAcrossBlocks);

  const Outcome lowered = run({lower_one_word<true>});
  expect("a minimum beside volatile reads", !lowered.fault);
  expect("the minimum itself", lowered.memory[0] == -kBlocks * kThreads);
  expect("threads that run between a read and a minimum",
         std::ranges::count(lowered.memory, 1) > 0);
  expect("a minimum beside plain reads", run({lower_one_word<false>}).fault);
  expect("a write beside a volatile read", run({write_what_others_watch}).fault == kRaceInBlock);
  const Outcome raised = run({add_to_a_maximum<-1>});
  expect("a maximum", !raised.fault && raised.memory[0] == kBlocks * kThreads - 1);
  expect("a sum beside a maximum", run({add_to_a_maximum<3>}).fault == kRaceInBlock);
  expect("a sum after a maximum", !run({add_to_a_maximum<-1>, count_blocks<false>}).fault);
  expect("a sum of 64 bits", run({add_past_32_bits}).memory[1] == kBlocks * kThreads / 2);
  std::printf("monitor: %d passed, %d failed\n", passed, failed);
  return failed > 0;
}
