#include "kernels/cuda/blas.h"

#include <cublasLt.h>

#include "base/error.h"

namespace longskim::cuda {
namespace {

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error("cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

template <class Setter, class Handle, class Attribute, class Value>
void set(Setter setter, const Handle& handle, Attribute attribute, Value value) {
  check_blas(setter(handle.get(), attribute, &value, sizeof value));
}

// The library is column-major, so it sees each matrix transposed.
auto layout_of(const Gemm::Matrices& matrices, cudaDataType type, int64_t groups, int64_t rows,
               int64_t cols) {
  cublasLtMatrixLayout_t made = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&made, type, cols, rows, matrices.pitch));
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout(made);
  const auto setter = cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(groups));
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.group_pitch);
  return layout;
}

auto operation_of(const Gemm& gemm) {
  cublasLtMatmulDesc_t made = nullptr;
  check_blas(cublasLtMatmulDescCreate(
      &made, gemm.inputs == Gemm::Inputs::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
      CUDA_R_32F));
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation(made);
  set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA,
      gemm.transposed ? CUBLAS_OP_N : CUBLAS_OP_T);
  return operation;
}

// Of every row. More than 16 bytes would gain nothing, and let addresses decide the order of sums.
uint32_t alignment_of(const Gemm::Matrices& matrices, int64_t element_bytes) {
  const uint64_t offsets = reinterpret_cast<uintptr_t>(matrices.start) |
                           (matrices.pitch | matrices.group_pitch) * element_bytes | 16;
  return offsets & -offsets;
}

auto preference_of(const Gemm& gemm) {
  cublasLtMatmulPreference_t made = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&made));
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(made);
  const auto prefer = [&](auto attribute, auto value) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  const int64_t input_bytes = gemm.inputs == Gemm::Inputs::kBf16 ? 2 : 4;
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{gemm.workspace.size()});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(gemm.weights, input_bytes));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(gemm.x, input_bytes));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(gemm.out, 4));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(gemm.out, 4));
  return preference;
}

}  // namespace

void Blas::multiply(const Gemm& gemm, cudaStream_t stream) {
  if (!handle_) {
    cublasLtHandle_t made = nullptr;
    check_blas(cublasLtCreate(&made));
    handle_.reset(made, cublasLtDestroy);
  }
  const cudaDataType type = gemm.inputs == Gemm::Inputs::kBf16 ? CUDA_R_16BF : CUDA_R_32F;
  const auto operation = operation_of(gemm);
  const auto weights = gemm.transposed
                           ? layout_of(gemm.weights, type, gemm.groups, gemm.depth, gemm.outputs)
                           : layout_of(gemm.weights, type, gemm.groups, gemm.outputs, gemm.depth);
  const auto x = layout_of(gemm.x, type, gemm.groups, gemm.tokens, gemm.depth);
  const auto out = layout_of(gemm.out, CUDA_R_32F, gemm.groups, gemm.tokens, gemm.outputs);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation.get(), weights.get(), x.get(),
                                            out.get(), out.get(), preference_of(gemm).get(), 1,
                                            &best, &found));
  if (found == 0) check_blas(CUBLAS_STATUS_NOT_SUPPORTED);
  const float one = 1;
  const float kept = gemm.adds ? 1 : 0;
  void* results = const_cast<void*>(gemm.out.start);
  check_blas(cublasLtMatmul(handle_.get(), operation.get(), &one, gemm.weights.start, weights.get(),
                            gemm.x.start, x.get(), &kept, results, out.get(), results, out.get(),
                            &best.algo, gemm.workspace.data(), gemm.workspace.size(), stream));
}

}  // namespace longskim::cuda
