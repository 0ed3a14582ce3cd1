// As much of CUDA C++ as CuPy's generated kernels use. It is precompiled, and precedes each one.
#pragma once
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "shared.h"

#define __device__
#define __host__
#define __global__
#define __constant__
#define __shared__ static  // one block runs at a time
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __CUDACC_VER_MAJOR__ 0

template <class... T>
using IfNumbers = std::enable_if_t<(std::is_arithmetic_v<T> && ...)>;

// Bits.

template <class To, class From>
To same_bits(From value) {
  return __builtin_bit_cast(To, value);
}
#define __float_as_int same_bits<int, float>
#define __int_as_float same_bits<float, int>
#define __double_as_longlong same_bits<long long, double>
#define __longlong_as_double same_bits<double, long long>

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }

// CUDA's min and max mix types, and pass over a NaN.

template <class A, class B, class = IfNumbers<A, B>, class T = std::common_type_t<A, B>>
T min(A a, B b) {
  return T(a) < T(b) || b != b ? T(a) : T(b);
}

template <class A, class B, class = IfNumbers<A, B>, class T = std::common_type_t<A, B>>
T max(A a, B b) {
  return T(a) > T(b) || b != b ? T(a) : T(b);
}

// Warps.

inline void __syncwarp(unsigned = 0) { sim_sync_warp(); }

template <class T>
T value_of_lane(int lane, T own) {
  memcpy(sim_shuffled[threadIdx.x], &own, sizeof own);
  sim_sync_warp();
  if (0 <= lane && lane < warpSize)
    memcpy(&own, sim_shuffled[threadIdx.x - threadIdx.x % warpSize + lane], sizeof own);
  sim_sync_warp();
  return own;
}

template <class T>
T __shfl_up_sync(unsigned, T own, int steps, int = warpSize) {
  return value_of_lane(int(threadIdx.x % warpSize) - steps, own);
}

template <class T>
T __shfl_xor_sync(unsigned, T own, int mask, int = warpSize) {
  return value_of_lane((threadIdx.x % warpSize) ^ mask, own);
}

// Atomics. Threads take turns, so plain updates do. Floating-point additions are counted, since
// their order, and so their result, would vary on a card.

#define ATOMIC(name, T, updated)                               \
  inline T name(T* cell, T value) {                            \
    T old = *cell;                                             \
    *cell = updated;                                           \
    sim_counters.float_atomics += std::is_floating_point_v<T>; \
    return old;                                                \
  }
#define INTEGER_ATOMIC(name, updated) \
  ATOMIC(name, int, updated) ATOMIC(name, unsigned, updated) ATOMIC(name, unsigned long long, updated)

INTEGER_ATOMIC(atomicAdd, old + value)
INTEGER_ATOMIC(atomicSub, old - value)
INTEGER_ATOMIC(atomicMax, max(old, value))
INTEGER_ATOMIC(atomicMin, min(old, value))
INTEGER_ATOMIC(atomicOr, old | value)
INTEGER_ATOMIC(atomicAnd, old & value)
INTEGER_ATOMIC(atomicExch, value)
ATOMIC(atomicMax, long long, max(old, value))
ATOMIC(atomicMin, long long, min(old, value))
ATOMIC(atomicAdd, float, old + value)
ATOMIC(atomicAdd, double, old + value)

template <class T, class Expected, class Value>
T atomicCAS(T* cell, Expected expected, Value value) {
  T old = *cell;
  if (old == T(expected)) *cell = value;
  return old;
}

// Calls a kernel as cuLaunchKernel does, with a pointer to each argument.

template <class... T, size_t... place>
void call_kernel(void (*kernel)(T...), void** arguments, std::index_sequence<place...>) {
  kernel(*static_cast<std::remove_cv_t<T>*>(arguments[place])...);
}

template <class... T>
void call_kernel(void (*kernel)(T...), void** arguments) {
  call_kernel(kernel, arguments, std::index_sequence_for<T...>());
}

#include "cuda_fp16.h"

// Nearly every kernel includes these.
#include <cupy/complex.cuh>
#include <cupy/carray.cuh>
#include <cupy/atomics.cuh>
#include <cupy/math_constants.h>
