// The cuBLAS and cuSPARSE routines that CuPy calls directly. Matrices are column-major.
#include <vector>

#include "shared.h"

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum DataType { FLOAT32 = 0, FLOAT64 = 1 };
constexpr int COMPUTE_TF32 = 77;

template <class T>
struct Matrix {
  T* values;
  int transposed, leading;

  T& operator()(long i, long j) const { return values[transposed ? j + i * leading : i + j * leading]; }
  bool holds(int rows, int columns) const { return leading >= (transposed ? columns : rows); }
};

// Cuts to TF32's 10 bits, which is the least accurate way of getting there.
float lowered(float value) {
  return __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, value) & ~uint32_t(0x1FFF));
}
double lowered(double value) { return value; }

template <class T>
int multiply(int m, int n, int k, T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c, bool tf32) {
  if (!a.holds(m, k) || !b.holds(k, n) || !c.holds(m, n)) return INVALID_VALUE;
  std::vector<T> left(long(m) * k), sums(m);
  for (long l = 0; l < k; l++)
    for (long i = 0; i < m; i++) left[i + l * m] = tf32 ? lowered(a(i, l)) : a(i, l);
  for (long j = 0; j < n; j++) {
    sums.assign(m, 0);
    for (long l = 0; l < k; l++) {
      T right = tf32 ? lowered(b(l, j)) : b(l, j);
      for (long i = 0; i < m; i++) sums[i] += left[i + l * m] * right;
    }
    for (long i = 0; i < m; i++) c(i, j) = alpha * sums[i] + (beta ? beta * c(i, j) : 0);
  }
  return SUCCESS;
}

template <class T>
int add(void*, int trans_a, int trans_b, int m, int n, T* alpha, T* A, int lda, T* beta, T* B, int ldb,
        T* C, int ldc) {
  sim_counters.launches++;
  Matrix<T> a{A, trans_a, lda}, b{B, trans_b, ldb}, c{C, false, ldc};
  for (long j = 0; j < n; j++)
    for (long i = 0; i < m; i++) c(i, j) = *alpha * a(i, j) + (*beta ? *beta * b(i, j) : 0);
  return SUCCESS;
}

}  // namespace

extern "C" {

bool sim_always_tf32;  // as if something outside CuPy had switched it on

int cublasGemmStridedBatchedEx(void*, int trans_a, int trans_b, int m, int n, int k, void* alpha,
                               void* A, int type, int lda, long stride_a, void* B, int, int ldb,
                               long stride_b, void* beta, void* C, int, int ldc, long stride_c,
                               int batch, int compute) {
  sim_counters.launches++;
  auto run = [&]<class T>(T) {
    int status = SUCCESS;
    for (long i = 0; i < batch; i++)
      status |= multiply<T>(m, n, k, *(T*)alpha, {(T*)A + i * stride_a, trans_a, lda},
                            {(T*)B + i * stride_b, trans_b, ldb}, *(T*)beta,
                            {(T*)C + i * stride_c, false, ldc}, sim_always_tf32 || compute == COMPUTE_TF32);
    return status;
  };
  return type == FLOAT32 ? run(0.0f) : type == FLOAT64 ? run(0.0) : NOT_SUPPORTED;
}

int cublasGemmEx(void* handle, int trans_a, int trans_b, int m, int n, int k, void* alpha, void* A,
                 int type, int lda, void* B, int, int ldb, void* beta, void* C, int, int ldc,
                 int compute) {
  return cublasGemmStridedBatchedEx(handle, trans_a, trans_b, m, n, k, alpha, A, type, lda, 0, B, type,
                                    ldb, 0, beta, C, type, ldc, 0, 1, compute);
}

int cublasDgemmBatched(void*, int trans_a, int trans_b, int m, int n, int k, double* alpha, double** A,
                       int lda, double** B, int ldb, double* beta, double** C, int ldc, int batch) {
  sim_counters.launches++;
  int status = SUCCESS;
  for (int i = 0; i < batch; i++)
    status |= multiply<double>(m, n, k, *alpha, {A[i], trans_a, lda}, {B[i], trans_b, ldb}, *beta,
                               {C[i], false, ldc}, false);
  return status;
}

int cublasDgemm(void* handle, int trans_a, int trans_b, int m, int n, int k, double* alpha, double* A,
                int lda, double* B, int ldb, double* beta, double* C, int ldc) {
  return cublasDgemmBatched(handle, trans_a, trans_b, m, n, k, alpha, &A, lda, &B, ldb, beta, &C, ldc, 1);
}

#define GEAM(name, T)                                                                            \
  int name(void* handle, int trans_a, int trans_b, int m, int n, T* alpha, T* A, int lda, T* beta, \
           T* B, int ldb, T* C, int ldc) {                                                       \
    return add(handle, trans_a, trans_b, m, n, alpha, A, lda, beta, B, ldb, C, ldc);             \
  }
GEAM(cublasSgeam, float)
GEAM(cublasDgeam, double)

int cusparseXcsr2coo(void*, const int* row_starts, int /* stored */, int m, int* rows) {
  sim_counters.launches++;
  for (int row = 0; row < m; row++)
    for (int place = row_starts[row]; place < row_starts[row + 1]; place++) rows[place] = row;
  return SUCCESS;
}

}  // extern "C"
