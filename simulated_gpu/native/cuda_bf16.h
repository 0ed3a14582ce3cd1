// CUDA's bfloat16 type, on which CuPy builds its own. It does arithmetic as a float.
#pragma once

struct __nv_bfloat16 {
  unsigned short bits;

  __nv_bfloat16() = default;
  template <class T, class = IfNumbers<T>>
  __nv_bfloat16(T number) {
    unsigned wide = same_bits<unsigned>(float(number));
    bits = number != number ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;  // half to even
  }
  operator float() const { return same_bits<float>(unsigned(bits) << 16); }
  void operator+=(float other) { *this = *this + other; }
  void operator-=(float other) { *this = *this - other; }
  void operator*=(float other) { *this = *this * other; }
  void operator/=(float other) { *this = *this / other; }
};

inline bool __hisnan(__nv_bfloat16 number) { return isnan(float(number)); }
inline int __hisinf(__nv_bfloat16 number) { return isinf(float(number)); }
inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 number) { return number.bits; }
inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits) { return same_bits<__nv_bfloat16>(bits); }
