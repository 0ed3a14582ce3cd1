// What the card says of itself, and the calls that have nothing to do when all work is done at once.
#include <stdlib.h>
#include <string.h>

#include "shared.h"

namespace {

constexpr int CUDA_VERSION = 13000;
constexpr int LIBRARY_VERSION = 12603;  // of cuBLAS and cuSPARSE
constexpr int SHARED_MEMORY = 227 * 1024;

// Values of cudaDeviceAttr, and places in cudaDeviceProp.
enum Attribute { THREADS = 1, WARP = 10, PROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED = 97 };
enum Property { MEMORY_AT = 288, WARP_AT = 308, MAJOR_AT = 360, MINOR_AT = 364, PROPERTY_BYTES = 1008 };

template <class T>
int answer(void* place, T value) {
  *static_cast<T*>(place) = value;
  return 0;
}

}  // namespace

extern "C" {

extern size_t sim_device_bytes;
int sim_arch = 90;  // the compute capability

int cudaDeviceGetAttribute(int* value, int attribute) {
  switch (attribute) {
    case THREADS: return answer(value, MOST_THREADS);
    case WARP: return answer(value, warpSize);
    case PROCESSORS: return answer(value, 1);
    case MAJOR: return answer(value, sim_arch / 10);
    case MINOR: return answer(value, sim_arch % 10);
    case SHARED: return answer(value, SHARED_MEMORY);
    default: return answer(value, 0);
  }
}

int cudaGetDeviceProperties(char* properties) {
  memset(properties, 0, PROPERTY_BYTES);
  strcpy(properties, "Simulated GPU");
  answer(properties + MEMORY_AT, sim_device_bytes);
  answer(properties + WARP_AT, warpSize);
  answer(properties + MAJOR_AT, sim_arch / 10);
  return answer(properties + MINOR_AT, sim_arch % 10);
}

int cudaDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
int cudaDeviceCanAccessPeer(int* can) { return answer(can, 0); }
int cuCtxGetCurrent(void** context) { return answer(context, &sim_arch); }

int nvrtcVersion(int* major, int* minor) {
  answer(major, CUDA_VERSION / 1000);
  return answer(minor, 0);
}

const char* cudaGetErrorName(int status) {
  return status == 2 ? "cudaErrorMemoryAllocation" : "an error of the simulated GPU";
}

int cuGetErrorName(int status, const char** name) { return answer(name, cudaGetErrorName(status)); }

// Each of these stands for several entry points: see `simulated_gpu.runtime.ALIASES`.

int sim_succeed() { return 0; }
int sim_new_handle(void** handle) { return answer(handle, malloc(1)); }
int sim_report_zero(void*, int* value) { return answer(value, 0); }
int sim_report_version(void*, int* version) { return answer(version, LIBRARY_VERSION); }

// Asking whether an event has happened counts too: the host asks until it has.
int sim_synchronize() {
  sim_counters.synchronizations++;
  return 0;
}

}  // extern "C"
