// What the runtime and the compiled kernels both see.
#pragma once
#include <stdint.h>

struct Dim3 {
  unsigned x, y, z;
};

// The fields of `simulated_gpu.runtime.Counters`, in the same order.
struct Counters {
  long launches, synchronizations, downloads, downloaded_bytes, float_atomics;
};

constexpr int warpSize = 32;
constexpr int MOST_THREADS = 1024;

extern "C" {
extern Counters sim_counters;
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
extern uint64_t sim_shuffled[MOST_THREADS][2];  // what each thread offers to its warp
void __syncthreads();
void sim_sync_warp();
}
