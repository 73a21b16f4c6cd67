#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace cuda_shim {
namespace {

constexpr unsigned kWarp = 32, kMaxThreads = 1024;
constexpr size_t kStackBytes = 128 << 10;

// A saved stack. swapcontext makes a system call, so ucontext only starts a fiber. After that,
// __builtin_setjmp and __builtin_longjmp switch between them.
// Those clobber every register, which GCC forgets if it analyses across the call: hence noipa.
#ifdef __clang__
#define OPAQUE gnu::noinline
#else
#define OPAQUE gnu::noipa
#endif

struct Context {
  void* registers[5];
};

[[OPAQUE, gnu::no_sanitize_address]] void resume(Context& context) {
  __builtin_longjmp(context.registers, 1);
}

[[OPAQUE, gnu::no_sanitize_address]] void switch_context(Context& from, Context& to) {
  if (!__builtin_setjmp(from.registers)) resume(to);
}

struct Barrier {
  unsigned arrived = 0, generation = 0;
};

struct Fiber {
  Context context;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  unsigned thread = 0;
  const Barrier* awaited = nullptr;  // null when the fiber is idle
  unsigned generation = 0;
};

// Runs one block at a time. A fiber runs thread after thread until one waits at a barrier, so a
// kernel without barriers needs only one.
class Block {
 public:
  cudaError_t fault = cudaSuccess;

  void run(const std::function<void()>& body, bool backwards) {
    body_ = &body, backwards_ = backwards;
    started_ = finished_ = 0;
    block_barrier_ = paused_ = {};
    for (Warp& warp : warps_) warp.barrier = {};
    size_t used = 0;
    while (finished_ < blockDim.x) {
      // Threads that can go on do so before new ones start, so that warps drift as far apart as
      // the barriers let them.
      bool progressed = false;
      for (size_t i = 0; i < used; ++i) {
        Fiber& fiber = *fibers_[i];
        if (fiber.awaited && fiber.awaited->generation != fiber.generation) {
          progressed = true;
          enter(fiber);
        }
      }
      if (progressed) continue;
      if (started_ == blockDim.x && paused_.arrived > 0) {
        paused_ = {0, paused_.generation + 1};
        continue;
      }
      if (started_ == blockDim.x) {
        fault = "a barrier or shuffle was not reached by all its threads";
        return fibers_.clear();
      }
      if (used == fibers_.size()) add_fiber();
      enter(*fibers_[used++]);
    }
  }

  bool sync_block(bool vote) {
    bool& any = block_votes_[block_barrier_.generation % 2];
    any = vote || (any && block_barrier_.arrived > 0);
    if (observer && block_barrier_.arrived + 1 == blockDim.x) observer->pass_barrier();
    wait(block_barrier_, blockDim.x);
    return any;
  }

  // Waits until some other threads have paused too, or no other can go on.
  void pause() { wait(paused_, kWarp + 1); }

  unsigned vote(unsigned mask, bool vote) {
    Warp& warp = own_warp(mask);
    unsigned& ballot = warp.ballots[warp.barrier.generation % 2];
    ballot = (warp.barrier.arrived > 0 ? ballot : 0) | unsigned(vote) << threadIdx.x % kWarp;
    wait(warp.barrier, kWarp);
    return ballot;
  }

  // Returns the value that each lane gave.
  const uint64_t* exchange(unsigned mask, uint64_t value) {
    Warp& warp = own_warp(mask);
    // A lane can be at most one exchange ahead of another, so two buffers are enough.
    uint64_t* values = warp.values[warp.barrier.generation % 2];
    values[threadIdx.x % kWarp] = value;
    wait(warp.barrier, kWarp);
    return values;
  }

  static Block& of_this_thread() {
    static thread_local Block block;
    return block;
  }

 private:
  struct Warp {
    Barrier barrier;
    uint64_t values[2][kWarp];
    unsigned ballots[2];
  };

  Warp& own_warp(unsigned mask) {
    if (mask != 0xffffffff) fault = "the shim runs whole-warp shuffles only";
    return warps_[threadIdx.x / kWarp];
  }

  void wait(Barrier& barrier, unsigned threads) {
    Fiber& fiber = *current_;
    fiber.awaited = &barrier, fiber.generation = barrier.generation;
    if (++barrier.arrived == threads) barrier = {0, barrier.generation + 1};
    switch_context(fiber.context, scheduler_);
  }

  void enter(Fiber& fiber) {
    current_ = &fiber;
    threadIdx.x = fiber.thread;
    switch_context(scheduler_, fiber.context);
  }

  static void fiber_main() {
    Block& block = of_this_thread();
    Fiber& fiber = *block.current_;
    for (;;) {
      fiber.awaited = nullptr;
      switch_context(fiber.context, block.scheduler_);
      while (block.started_ < blockDim.x) {
        const unsigned next = block.started_++;
        threadIdx.x = fiber.thread = block.backwards_ ? blockDim.x - 1 - next : next;
        (*block.body_)();
        ++block.finished_;
      }
    }
  }

  [[OPAQUE, gnu::no_sanitize_address]] void add_fiber() {
    current_ = fibers_.emplace_back(std::make_unique<Fiber>()).get();
    ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = current_->stack.get();
    start.uc_stack.ss_size = kStackBytes;
    start.uc_link = nullptr;
    makecontext(&start, fiber_main, 0);
    if (!__builtin_setjmp(scheduler_.registers)) setcontext(&start);
  }

  std::vector<std::unique_ptr<Fiber>> fibers_;
  Context scheduler_;
  Fiber* current_ = nullptr;
  const std::function<void()>* body_ = nullptr;
  bool backwards_ = false;
  unsigned started_ = 0, finished_ = 0;
  Barrier block_barrier_, paused_;
  bool block_votes_[2] = {};
  Warp warps_[kMaxThreads / kWarp];
};

}  // namespace

cudaError_t run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  if (grid.x == 0 || grid.x > 0x7fffffff || block.x == 0 || block.x > kMaxThreads) {
    return "invalid configuration argument";
  }
  if (grid.y * grid.z * block.y * block.z != 1)
    return "the shim runs one-dimensional launches only";
  gridDim = grid, blockDim = block;
  Block& runner = Block::of_this_thread();
  runner.fault = cudaSuccess;
  if (observer) observer->begin_launch();
  for (blockIdx.x = 0; blockIdx.x < grid.x && !runner.fault; ++blockIdx.x) {
    if (observer) observer->begin_block();
    // Alternating the order of threads exposes a missing barrier whichever way the data flows.
    runner.run(thread, blockIdx.x % 2);
    if (observer) observer->end_block();
  }
  return runner.fault;
}

bool block_barrier(bool vote) { return Block::of_this_thread().sync_block(vote); }

unsigned vote_in_warp(unsigned mask, bool vote) { return Block::of_this_thread().vote(mask, vote); }

uint64_t exchange_in_warp(unsigned mask, uint64_t value, unsigned lane) {
  return Block::of_this_thread().exchange(mask, value)[lane];
}

template <class T>
T update_atomically(T* to, T value, Update update) {
  if (update == Update::kMin) Block::of_this_thread().pause();
  if (observer) observer->update_atomically(checked(to), sizeof *to, update);
  if (update == Update::kAdd) return std::exchange(*to, *to + value);
  return std::exchange(*to, update == Update::kMin ? std::min(*to, value) : std::max(*to, value));
}

template int update_atomically(int*, int, Update);
template unsigned long long update_atomically(unsigned long long*, unsigned long long, Update);

void report(const char* fault) { Block::of_this_thread().fault = fault; }

}  // namespace cuda_shim
