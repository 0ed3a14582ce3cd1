// Two devices without peer access, and their memory, which is the host's.
#include <stdlib.h>
#include <string.h>

#include <map>
#include <mutex>

#include "shared.h"

namespace {

enum Status { SUCCESS = 0, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101 };
enum Owner { PAGEABLE = -2, PINNED = -1 };  // or else a device's index

constexpr int DEVICES = 2;
constexpr size_t ALIGNMENT = 512;
constexpr int GARBAGE = 0xA5;  // fills new memory, so that a read before a write shows

struct Allocation {
  size_t size;
  int owner;
};

thread_local int current_device;
std::mutex table_lock;
std::map<const char*, Allocation> allocations;
size_t used[DEVICES];

}  // namespace

extern "C" {

Counters sim_counters;
size_t sim_device_bytes = size_t(16) << 30;

int sim_owner(const char* address) {
  std::lock_guard guard(table_lock);
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return PAGEABLE;
  auto [start, allocation] = *--after;
  return address < start + allocation.size ? allocation.owner : PAGEABLE;
}

static int allocate(char** address, size_t size, int owner) {
  std::lock_guard guard(table_lock);
  if (owner != PINNED) {
    if (used[owner] + size > sim_device_bytes) return OUT_OF_MEMORY;
    used[owner] += size;
  }
  *address = static_cast<char*>(aligned_alloc(ALIGNMENT, (size / ALIGNMENT + 1) * ALIGNMENT));
  memset(*address, GARBAGE, size);
  allocations[*address] = {size, owner};
  return SUCCESS;
}

int cudaMalloc(char** address, size_t size) { return allocate(address, size, current_device); }

int cudaHostAlloc(char** address, size_t size) { return allocate(address, size, PINNED); }

int cudaFree(char* address) {
  if (!address) return SUCCESS;
  std::lock_guard guard(table_lock);
  Allocation freed = allocations.extract(address).mapped();
  if (freed.owner != PINNED) used[freed.owner] -= freed.size;
  free(address);
  return SUCCESS;
}

int cudaMemGetInfo(size_t* available, size_t* total) {
  *total = sim_device_bytes;
  *available = sim_device_bytes - used[current_device];
  return SUCCESS;
}

struct PointerAttributes {
  enum { UNREGISTERED, HOST, DEVICE } type;
  int device;
  char *on_device, *on_host;
};

int cudaPointerGetAttributes(PointerAttributes* found, char* address) {
  int owner = sim_owner(address);
  found->type = owner == PAGEABLE ? found->UNREGISTERED : owner == PINNED ? found->HOST : found->DEVICE;
  found->device = owner;
  found->on_device = address;
  found->on_host = owner < 0 ? address : nullptr;
  return SUCCESS;
}

// A copy within a device and a fill each take the time of a launch, and count as one.
int cudaMemcpyAsync(char* target, const char* source, size_t size) {
  bool from_device = sim_owner(source) >= 0;
  if (from_device && sim_owner(target) >= 0) {
    sim_counters.launches++;
  } else if (from_device) {
    sim_counters.downloads++;
    sim_counters.downloaded_bytes += size;
  }
  memmove(target, source, size);
  return SUCCESS;
}

int cudaMemcpy(char* target, const char* source, size_t size) {
  sim_counters.synchronizations += sim_owner(target) < 0;
  return cudaMemcpyAsync(target, source, size);
}

int cudaMemcpyPeer(char* target, int, const char* source, int, size_t size) {
  return cudaMemcpyAsync(target, source, size);
}

int cudaMemset(void* target, int byte, size_t size) {
  sim_counters.launches++;
  memset(target, byte, size);
  return SUCCESS;
}

int cudaGetDeviceCount(int* count) {
  *count = DEVICES;
  return SUCCESS;
}

int cudaGetDevice(int* device) {
  *device = current_device;
  return SUCCESS;
}

int cudaSetDevice(int device) {
  if (device < 0 || device >= DEVICES) return INVALID_DEVICE;
  current_device = device;
  return SUCCESS;
}

}  // extern "C"
