// CUDA's half type, on which CuPy builds its float16.
#pragma once

struct __half_raw {
  unsigned short x;
};

struct half {
  _Float16 value;

  half() = default;
  template <class T, class = IfNumbers<T>>
  half(T number) : value(number) {}
  half(__half_raw raw) : value(same_bits<_Float16>(raw.x)) {}
  operator float() const { return value; }
  operator __half_raw() const { return {same_bits<unsigned short>(value)}; }
};

inline bool __hisnan(half number) { return isnan(float(number)); }
inline int __hisinf(half number) { return isinf(float(number)); }
inline unsigned short __half_as_ushort(half number) { return __half_raw(number).x; }
inline half __ushort_as_half(unsigned short bits) { return __half_raw{bits}; }
