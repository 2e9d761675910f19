// CUDA's vector types, with their real alignment.
#pragma once

#define LONGSKIM_VECTORS(name, T)                              \
  struct alignas(2 * sizeof(T)) name##2 {                      \
    T x, y;                                                    \
  };                                                           \
  struct name##3 {                                             \
    T x, y, z;                                                 \
  };                                                           \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { \
    T x, y, z, w;                                              \
  };                                                           \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

LONGSKIM_VECTORS(char, signed char)
LONGSKIM_VECTORS(uchar, unsigned char)
LONGSKIM_VECTORS(short, short)
LONGSKIM_VECTORS(ushort, unsigned short)
LONGSKIM_VECTORS(int, int)
LONGSKIM_VECTORS(uint, unsigned)
LONGSKIM_VECTORS(longlong, long long)
LONGSKIM_VECTORS(ulonglong, unsigned long long)
LONGSKIM_VECTORS(float, float)
LONGSKIM_VECTORS(double, double)

#undef LONGSKIM_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1)
      : x(along_x), y(along_y), z(along_z) {}
};
