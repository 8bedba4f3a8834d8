#include "engine/backends/gpu/cuda/product.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>

#include "engine/backends/gpu/cuda/element_type.h"
#include "engine/backends/gpu/cuda/stream.h"

namespace inferry::gpu::cuda {
namespace {

enum Operand : uint8_t {
  kLeft,
  kRight,
  kBias,
  kResidual,
  kOutput,
  kOperandCount
};

// What NVIDIA recommends from Hopper on.
constexpr uint64_t kMaxWorkspaceBytes = 32 << 20;

// A matrix as it lies in memory.
struct Lines {
  int64_t length;
  int64_t count;
  MatrixLayout layout;
  DType dtype;
};

Lines LinesOf(int64_t rows, int64_t columns, const MatrixLayout& layout,
              DType dtype) {
  return layout.transposed ? Lines{rows, columns, layout, dtype}
                           : Lines{columns, rows, layout, dtype};
}
Lines Left(const ProductSpec& spec) {
  return LinesOf(spec.rows, spec.depth, spec.left, spec.arithmetic.dtype);
}
Lines Right(const ProductSpec& spec) {
  return LinesOf(spec.depth, spec.columns, spec.right, spec.arithmetic.dtype);
}
Lines Output(const ProductSpec& spec) {
  return LinesOf(spec.rows, spec.columns, spec.output,
                 spec.widens ? DType::kF32 : spec.arithmetic.dtype);
}

// cuBLASLt checks an attribute's size, so callers name the documented type.
template <typename T>
absl::Status Set(cublasLtMatrixLayout_t layout,
                 cublasLtMatrixLayoutAttribute_t name, T value) {
  return CUDA_STATUS(cublasLtMatrixLayoutSetAttribute, layout, name, &value,
                     sizeof value);
}
template <typename T>
absl::Status Set(cublasLtMatmulDesc_t operation,
                 cublasLtMatmulDescAttributes_t name, T value) {
  return CUDA_STATUS(cublasLtMatmulDescSetAttribute, operation, name,
                     static_cast<const void*>(&value), sizeof value);
}
template <typename T>
absl::Status Set(cublasLtMatmulPreference_t preference,
                 cublasLtMatmulPreferenceAttributes_t name, T value) {
  return CUDA_STATUS(cublasLtMatmulPreferenceSetAttribute, preference, name,
                     &value, sizeof value);
}

absl::StatusOr<Product::Layout> MakeLayout(const ProductSpec& spec,
                                           const Lines& lines) {
  if (std::max({lines.length, lines.count, lines.layout.pitch, spec.batch}) >
      std::numeric_limits<int32_t>::max()) {
    return Unsupported("a matrix is too large for cuBLASLt");
  }
  cublasLtMatrixLayout_t layout = nullptr;
  CUDA_TRY(cublasLtMatrixLayoutCreate, &layout,
           ElementTypeOf(lines.dtype).cublas, lines.length, lines.count,
           lines.layout.pitch);
  Product::Layout owner(layout);
  if (spec.batch > 1) {
    RETURN_IF_ERROR(
        Set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, spec.batch));
    RETURN_IF_ERROR(Set<int64_t>(layout,
                                 CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                 lines.layout.batch_stride));
  }
  return owner;
}

// Of every line of every matrix in the batch.
uint32_t AlignmentOf(const ProductSpec& spec, const MatrixLayout& layout) {
  const int64_t step =
      std::gcd(layout.pitch, spec.batch > 1 ? layout.batch_stride : 0);
  return std::gcd(step * ElementTypeOf(spec.arithmetic.dtype).bytes,
                  spec.arithmetic.alignment);
}

cublasLtEpilogue_t EpilogueOf(const Epilogue& epilogue) {
  switch (epilogue.activation) {
    case Epilogue::kRelu:
      return epilogue.bias ? CUBLASLT_EPILOGUE_RELU_BIAS
                           : CUBLASLT_EPILOGUE_RELU;
    case Epilogue::kGeluTanh:
      return epilogue.bias ? CUBLASLT_EPILOGUE_GELU_BIAS
                           : CUBLASLT_EPILOGUE_GELU;
    default:
      return epilogue.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

class ProductRoutine final : public Routine {
 public:
  ProductRoutine(cublasLtHandle_t handle,
                 std::shared_ptr<const Product> product,
                 const cublasLtMatmulHeuristicResult_t& choice)
      : handle_(handle), product_(std::move(product)), choice_(choice) {}

  const char* name() const override { return "cuBLASLt"; }
  size_t workspace_bytes() const override { return choice_.workspaceSize; }

  absl::Status Enqueue(Stream& stream, std::span<const Address> operands,
                       Address workspace) const override {
    if (operands.size() != kOperandCount)
      return absl::InternalError("a product has five operands");
    const auto& cuda = static_cast<CudaStream&>(stream);
    RETURN_IF_ERROR(cuda.context().Enter());
    ASSIGN_OR_RETURN(const Product::Operation operation,
                     product_->MakeOperation(PointerTo(operands[kBias])));
    const bool has_residual = product_->spec.epilogue.residual;
    const float alpha = 1;
    // With a beta of 0, C is not read.
    const float beta = has_residual ? 1 : 0;
    return CUDA_STATUS(cublasLtMatmul, handle_, operation.get(), &alpha,
                       PointerTo(operands[kRight]), product_->a.get(),
                       PointerTo(operands[kLeft]), product_->b.get(), &beta,
                       PointerTo(operands[has_residual ? kResidual : kOutput]),
                       product_->d.get(), PointerTo(operands[kOutput]),
                       product_->d.get(), &choice_.algo, PointerTo(workspace),
                       choice_.workspaceSize, cuda.handle());
  }

 private:
  cublasLtHandle_t handle_;
  std::shared_ptr<const Product> product_;
  cublasLtMatmulHeuristicResult_t choice_;
};

}  // namespace

absl::Status StatusOf(cublasStatus_t result, const char* call) {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  absl::StatusCode code = absl::StatusCode::kInternal;
  if (result == CUBLAS_STATUS_ALLOC_FAILED)
    code = absl::StatusCode::kResourceExhausted;
  if (result == CUBLAS_STATUS_NOT_SUPPORTED ||
      result == CUBLAS_STATUS_ARCH_MISMATCH)
    code = absl::StatusCode::kUnimplemented;
  return {code, absl::StrCat(call, ": ", cublasLtGetStatusName(result))};
}

absl::StatusOr<Product> Product::Of(const ProductSpec& spec) {
  // Its GELU is the one with tanh.
  if (spec.epilogue.activation == Epilogue::kSilu ||
      spec.epilogue.activation == Epilogue::kGelu) {
    return Unsupported("cuBLASLt lacks the activation");
  }
  Product product = {.spec = spec};
  ASSIGN_OR_RETURN(product.a, MakeLayout(spec, Right(spec)));
  ASSIGN_OR_RETURN(product.b, MakeLayout(spec, Left(spec)));
  ASSIGN_OR_RETURN(product.d, MakeLayout(spec, Output(spec)));
  return product;
}

absl::StatusOr<Product::Operation> Product::MakeOperation(
    const void* bias) const {
  const bool rounds =
      spec.arithmetic.dtype == DType::kF32 && spec.arithmetic.allows_tf32;
  cublasLtMatmulDesc_t operation = nullptr;
  CUDA_TRY(cublasLtMatmulDescCreate, &operation,
           rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
           CUDA_R_32F);
  Operation owner(operation);
  RETURN_IF_ERROR(
      Set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                   spec.right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
  RETURN_IF_ERROR(
      Set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB,
                   spec.left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
  RETURN_IF_ERROR(Set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                EpilogueOf(spec.epilogue)));
  if (spec.epilogue.bias)
    RETURN_IF_ERROR(
        Set<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
  return owner;
}

absl::StatusOr<Product::Preference> Product::MakePreference() const {
  cublasLtMatmulPreference_t preference = nullptr;
  CUDA_TRY(cublasLtMatmulPreferenceCreate, &preference);
  Preference owner(preference);
  RETURN_IF_ERROR(Set<uint64_t>(preference,
                                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                kMaxWorkspaceBytes));
  // The other ways to split the depth keep partial sums in the output's type.
  if (spec.arithmetic.dtype != DType::kF32) {
    RETURN_IF_ERROR(Set<uint32_t>(preference,
                                  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  }
  for (const auto& [name, layout] :
       {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, spec.right),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, spec.left),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, spec.output),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, spec.output)}) {
    RETURN_IF_ERROR(Set<uint32_t>(preference, name, AlignmentOf(spec, layout)));
  }
  return owner;
}

std::vector<size_t> OperandBytesOf(const ProductSpec& spec) {
  const size_t element = ElementTypeOf(spec.arithmetic.dtype).bytes;
  const auto span = [&](const Lines& lines) {
    return size_t{1} * ElementTypeOf(lines.dtype).bytes *
           ((spec.batch - 1) * lines.layout.batch_stride +
            (lines.count - 1) * lines.layout.pitch + lines.length);
  };
  return {span(Left(spec)), span(Right(spec)),
          spec.epilogue.bias ? element * spec.columns : 0,
          spec.epilogue.residual ? span(Output(spec)) : 0, span(Output(spec))};
}

absl::StatusOr<std::vector<std::unique_ptr<Routine>>> FindProducts(
    cublasLtHandle_t handle, const ProductSpec& spec, int limit) {
  ASSIGN_OR_RETURN(Product described, Product::Of(spec));
  const auto product = std::make_shared<const Product>(std::move(described));
  // The heuristics read only the alignment off the bias's address.
  const auto bias = static_cast<uintptr_t>(spec.arithmetic.alignment);
  ASSIGN_OR_RETURN(const Product::Operation operation,
                   // NOLINTNEXTLINE(performance-no-int-to-ptr)
                   product->MakeOperation(reinterpret_cast<const void*>(bias)));
  ASSIGN_OR_RETURN(const Product::Preference preference,
                   product->MakePreference());
  std::vector<cublasLtMatmulHeuristicResult_t> choices(limit);
  int count = 0;
  CUDA_TRY(cublasLtMatmulAlgoGetHeuristic, handle, operation.get(),
           product->a.get(), product->b.get(), product->d.get(),
           product->d.get(), preference.get(), limit, choices.data(), &count);
  choices.resize(count);
  std::vector<std::unique_ptr<Routine>> routines;
  for (const auto& choice : choices) {
    if (choice.state == CUBLAS_STATUS_SUCCESS)
      routines.push_back(
          std::make_unique<ProductRoutine>(handle, product, choice));
  }
  return routines;
}

}  // namespace inferry::gpu::cuda
