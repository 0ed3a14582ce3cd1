// Loads and runs kernels. A launch has finished when it returns.
//
// The threads of a block are fibers, which take turns and switch at each barrier.
#include <dlfcn.h>
#include <pmmintrin.h>
#include <stdlib.h>

#include <mutex>
#include <string>

#include "shared.h"

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 1, INVALID_IMAGE = 200, NOT_FOUND = 500 };

// A "cubin" is the path of a shared library, or the number of an interpreted Triton kernel.
struct Module {
  void* library;
  long interpreted;
};

struct Function {
  Module module;
  void (*call)(void**);
  bool cooperates;  // else it loops over all the work with whatever threads there are
  bool flushes;     // subnormal numbers to zero
};

struct Barrier {
  int threads, waiting, round;
};

constexpr size_t STACK_BYTES = 33024;  // no power of two, or all tops would share a cache set
constexpr int SAVED_REGISTERS = 6;

std::mutex one_at_a_time;
alignas(16) char stacks[MOST_THREADS][STACK_BYTES];
void* fibers[MOST_THREADS];  // the saved stack pointers; null once a thread has ended
void* scheduler;
Barrier block_barrier, warp_barriers[MOST_THREADS / warpSize];
const Function* running;
void** running_arguments;

// Saves the x86-64 registers that a call must keep, and goes on where stack `to` left off.
// swapcontext would make a system call each time.
extern "C" void switch_stack(void** from, void* to);
asm(R"(
.text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

void wait_at(Barrier& barrier) {
  int round = barrier.round;
  barrier.waiting++;
  while (barrier.round == round && barrier.waiting < barrier.threads)
    switch_stack(&fibers[threadIdx.x], scheduler);
  if (barrier.round == round) {
    barrier.waiting = 0;
    barrier.round++;
  }
}

void run_thread() {
  running->call(running_arguments);
  block_barrier.threads--;
  warp_barriers[threadIdx.x / warpSize].threads--;
  fibers[threadIdx.x] = nullptr;
  void* discarded;
  switch_stack(&discarded, scheduler);
}

void run_block() {
  block_barrier = {int(blockDim.x)};
  for (Barrier& barrier : warp_barriers) barrier = {};
  for (unsigned thread = 0; thread < blockDim.x; thread++) {
    // The first switch returns into `run_thread`, with the stack aligned as after a call.
    void** top = reinterpret_cast<void**>(stacks[thread] + STACK_BYTES) - 2;
    *top = reinterpret_cast<void*>(run_thread);
    fibers[thread] = top - SAVED_REGISTERS;
    warp_barriers[thread / warpSize].threads++;
  }
  while (block_barrier.threads)
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
      if (fibers[threadIdx.x]) switch_stack(&scheduler, fibers[threadIdx.x]);
}

void run_grid(Dim3 grid, unsigned threads) {
  threadIdx = blockIdx = {0, 0, 0};
  if (!running->cooperates) {
    blockDim = gridDim = {1, 1, 1};
    return running->call(running_arguments);
  }
  blockDim = {threads, 1, 1};
  gridDim = grid;
  for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) run_block();
}

}  // namespace

extern "C" {

Dim3 threadIdx, blockIdx, blockDim, gridDim;
uint64_t sim_shuffled[MOST_THREADS][2];
int (*sim_interpret)(long kernel, unsigned programs, void** arguments);

void __syncthreads() { wait_at(block_barrier); }
void sim_sync_warp() { wait_at(warp_barriers[threadIdx.x / warpSize]); }

int cuModuleLoadData(Module** module, const char* cubin) {
  if (cubin[0] != '/') {
    *module = new Module{nullptr, atol(cubin)};
    return SUCCESS;
  }
  *module = new Module{dlopen(cubin, RTLD_NOW)};
  return (*module)->library ? SUCCESS : INVALID_IMAGE;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  Function& found = *(*function = new Function{*module});
  if (!module->library) return SUCCESS;
  auto symbol = [&](std::string name) { return dlsym(module->library, ("sim_" + name).c_str()); };
  found.call = reinterpret_cast<void (*)(void**)>(symbol(std::string("call_") + name));
  found.cooperates = *static_cast<bool*>(symbol("cooperates"));
  found.flushes = *static_cast<bool*>(symbol("flushes"));
  return found.call ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(const Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned /* shared bytes */,
                   void* /* stream */, void** arguments) {
  bool legal = 0 < grid_x && grid_x <= INT32_MAX && 0 < block_x && block_x <= MOST_THREADS;
  if (!legal || grid_z * block_y * block_z != 1) return INVALID_VALUE;
  sim_counters.launches++;
  if (!function->module.library) return sim_interpret(function->module.interpreted, grid_x, arguments);

  std::lock_guard guard(one_at_a_time);
  running = function;
  running_arguments = arguments;
  unsigned mode = _mm_getcsr();
  if (function->flushes) _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  run_grid({grid_x, grid_y, 1}, block_x);
  _mm_setcsr(mode);
  return SUCCESS;
}

}  // extern "C"
