// Watches every load and store of the host-run kernels, to find races and to count their work.
//
// The kernels are compiled with -fsanitize=thread, and the monitor supplies the hooks that this
// calls. Two accesses to a byte race if one of them writes, and they come from different blocks of
// one launch, or from different threads of a block with no __syncthreads between them. A vote or a
// shuffle orders no memory, as on a GPU. An atomic update races with a plain access of either kind,
// and with an update by another operation, since a sum and a minimum depend on their order. A
// volatile read may see any of the updates, and races only with a plain write.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <span>
#include <vector>

namespace cuda_shim {

inline constexpr char kRaceInBlock[] = "two threads of a block race, with no barrier between them";
inline constexpr char kRaceAcrossBlocks[] = "two blocks of a launch race";
inline constexpr char kUnwrittenShared[] =
    "a thread reads shared memory that its block has not written";

enum class Access { kRead, kWrite, kUpdate, kVolatileRead };

struct LaunchCounts {
  int64_t blocks = 0;
  int64_t barriers = 0;     // the most that one block passes
  int64_t chain = 0;        // the most loads that one thread makes, from global or shared memory
  int64_t total_loads = 0;  // from global memory, by all threads
};

// Observes this thread's launches while it lives. A fault fails the launch in which it occurs.
class Monitor final : Observer {
 public:
  explicit Monitor(bool finds_races);
  Monitor(const Monitor&) = delete;
  ~Monitor();

  // Makes these bytes count as global memory.
  void watch(const void* data, size_t bytes);

  const std::vector<LaunchCounts>& launches() const { return launches_; }

  void access(uintptr_t address, size_t bytes, Access kind, Update update = {});

 private:
  // A phase is the time between two barriers of one block. Blocks run in turn, so phases are
  // numbered through all launches. Phase 0 stands for never.
  struct Accesses {
    uint32_t first, last;  // phases. `first` is the first of its launch
    uint16_t thread;       // in the phase `last`
    uint8_t updates;       // a bit for each Update since the phase `first`
  };
  using History = std::array<Accesses, 4>;  // of a byte, for each kind of access
  static constexpr uint16_t kSeveralThreads = UINT16_MAX;

  struct Region {
    uintptr_t begin;
    size_t bytes;
    std::vector<History> histories;  // one for each byte, if races are sought

    bool holds(uintptr_t address) const { return address - begin < bytes; }
  };

  void begin_launch() override;
  void begin_block() override;
  void pass_barrier() override;
  void end_block() override;
  void update_atomically(const void* address, size_t bytes, Update update) override;

  Region region_at(const void* data, size_t bytes) const;
  void record(Region& region, uintptr_t address, size_t bytes, Access kind, Update update);
  const char* fault_of(const History& history, bool is_shared, Access kind, Update update) const;

  bool finds_races_, in_block_ = false;
  Region shared_;
  std::vector<Region> global_;
  uint32_t phase_ = 0, block_began_ = 0, launch_began_ = 0;
  std::vector<int64_t> loads_;  // by each thread of the block
  std::vector<LaunchCounts> launches_;
};

}  // namespace cuda_shim
