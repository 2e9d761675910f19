// cuBLASLt in plain loops. It refuses shapes, sizes and alignments that the library would.
#include <cublasLt.h>

#include <cstring>
#include <vector>

#include "base/floats.h"
#include "devices.h"
#include "streams.h"

struct cublasLtContext {
  int device = longskim::emulator::current_device();
};

struct EmulatedLayout {
  cudaDataType type;
  int64_t rows, cols, pitch;
  int32_t batches = 1;
  int64_t batch_pitch = 0;

  int64_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  int64_t index(int64_t batch, int64_t row, int64_t col) const {
    return batch * batch_pitch + col * pitch + row;
  }
  bool is_aligned(const void* start, uint32_t bytes) const {
    return (reinterpret_cast<uintptr_t>(start) | (pitch | batch_pitch) * element_bytes()) % bytes ==
           0;
  }
};

struct EmulatedOperation {
  cublasComputeType_t compute;
  cublasOperation_t on_a = CUBLAS_OP_N;
};

struct EmulatedPreference {
  cublasLtMatmulAlgo_t algorithm{{256, 256, 256, 256}};
  uint64_t workspace_bytes = 0;
};

namespace {

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t create(T** handle, const T& value) {
  *handle = new T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(T* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

// The columns of one matrix, or its rows if `transposed`, one after another.
std::vector<float> vectors_of(const void* start, const EmulatedLayout& layout, int64_t batch,
                              bool transposed, cublasComputeType_t compute) {
  const uint32_t kept_bits = compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? 0xFFFFE000 : 0xFFFFFFFF;
  std::vector<float> values(layout.rows * layout.cols);
  for (int64_t col = 0; col < layout.cols; ++col) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const int64_t index = layout.index(batch, row, col);
      values[transposed ? row * layout.cols + col : col * layout.rows + row] =
          layout.type == CUDA_R_32F
              ? std::bit_cast<float>(static_cast<const uint32_t*>(start)[index] & kept_bits)
              : longskim::from_bf16(static_cast<const uint16_t*>(start)[index]);
    }
  }
  return values;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "invalid value" : "not supported";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, {}); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t pitch) {
  if (pitch < static_cast<int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), pitch});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  return attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
             ? assign(layout->batches, value, bytes)
             : assign(layout->batch_pitch, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType scale_type) {
  return scale_type == CUDA_R_32F ? create(operation, {compute}) : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t /*attribute*/,
                                              const void* value, size_t bytes) {
  return assign(operation->on_a, value, bytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy(operation);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, {});
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
             ? assign(preference->workspace_bytes, value, bytes)
             : assign(preference->algorithm.alignments[attribute], value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  const bool transposed = operation->on_a == CUBLAS_OP_T;
  if ((transposed ? a->cols : a->rows) != d->rows || (transposed ? a->rows : a->cols) != b->rows ||
      b->cols != d->cols || a->batches != d->batches || b->batches != d->batches) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  results->algo = preference->algorithm;
  *found = a->type == b->type && d->type == CUDA_R_32F ? 1 : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const auto& alignments = algorithm->alignments;
  if (handle->device != longskim::emulator::current_device() ||
      !a_layout->is_aligned(a, alignments[0]) || !b_layout->is_aligned(b, alignments[1]) ||
      !c_layout->is_aligned(c, alignments[2]) || !d_layout->is_aligned(d, alignments[3]) ||
      reinterpret_cast<uintptr_t>(workspace) % 256 != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto work = [=, operation = *operation, a_layout = *a_layout, b_layout = *b_layout,
                     c_layout = *c_layout, d_layout = *d_layout,
                     alpha = *static_cast<const float*>(alpha),
                     beta = *static_cast<const float*>(beta)] {
    std::memset(workspace, 0xFF, workspace_bytes);
    const int64_t depth = b_layout.rows;
    for (int64_t batch = 0; batch < d_layout.batches; ++batch) {
      const auto left =
          vectors_of(a, a_layout, batch, operation.on_a == CUBLAS_OP_N, operation.compute);
      const auto right = vectors_of(b, b_layout, batch, false, operation.compute);
      for (int64_t col = 0; col < d_layout.cols; ++col) {
        for (int64_t row = 0; row < d_layout.rows; ++row) {
          double sum = 0;
          for (int64_t i = 0; i < depth; ++i)
            sum += double{left[row * depth + i]} * right[col * depth + i];
          const float kept =
              beta == 0 ? 0 : beta * static_cast<const float*>(c)[c_layout.index(batch, row, col)];
          static_cast<float*>(d)[d_layout.index(batch, row, col)] = alpha * sum + kept;
        }
      }
    }
  };
  return longskim::emulator::enqueue_kernel(stream, work) == cudaSuccess
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}
