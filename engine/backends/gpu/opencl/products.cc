#include "engine/backends/gpu/opencl/products.h"

#include <clblast.h>

#include "engine/backends/gpu/opencl/queue.h"
#include "engine/base/status.h"

namespace inferry::gpu::opencl {
namespace {

constexpr clblast::Layout kRowMajor = clblast::Layout::kRowMajor;

struct Matrix {
  Matrix(Address address, const MatrixLayout& layout)
      : buffer(BufferOf(address)),
        offset(address.offset / sizeof(float)),
        pitch(layout.pitch),
        stride(layout.batch_stride),
        transpose(layout.transposed ? clblast::Transpose::kYes
                                    : clblast::Transpose::kNo) {}

  cl_mem buffer;
  size_t offset;
  size_t pitch;
  size_t stride;
  clblast::Transpose transpose;
};

absl::Status CheckBlas(clblast::StatusCode code, const char* call) {
  return Check(static_cast<cl_int>(code), call);
}

class Product : public Routine {
 public:
  explicit Product(const ProductSpec& spec) : spec_(spec) {}

  const char* name() const override { return "CLBlast"; }
  size_t workspace_bytes() const override { return 0; }

  absl::Status Enqueue(Stream& stream, std::span<const Address> operands,
                       Address /*workspace*/) const override {
    auto& queue = static_cast<Queue&>(stream);
    cl_command_queue handle = queue.handle();
    const Matrix a(operands[0], spec_.left);
    const Matrix b(operands[1], spec_.right);
    const Matrix c(operands.back(), spec_.output);
    const size_t m = spec_.rows;
    const size_t n = spec_.columns;
    const size_t k = spec_.depth;
    if (spec_.batch > 1) {
      return CheckBlas(clblast::GemmStridedBatched<float>(
                           kRowMajor, a.transpose, b.transpose, m, n, k, 1,
                           a.buffer, a.offset, a.pitch, a.stride, b.buffer,
                           b.offset, b.pitch, b.stride, 0, c.buffer, c.offset,
                           c.pitch, c.stride, spec_.batch, &handle),
                       "CLBlast's GemmStridedBatched");
    }
    size_t bytes = 0;
    RETURN_IF_ERROR(CheckBlas(
        clblast::GemmTempBufferSize<float>(
            kRowMajor, a.transpose, b.transpose, m, n, k, a.offset, a.pitch,
            b.offset, b.pitch, c.offset, c.pitch, &handle, bytes),
        "CLBlast's GemmTempBufferSize"));
    ASSIGN_OR_RETURN(cl_mem temporary, queue.Temporary(bytes));
    return CheckBlas(
        clblast::Gemm<float>(kRowMajor, a.transpose, b.transpose, m, n, k, 1,
                             a.buffer, a.offset, a.pitch, b.buffer, b.offset,
                             b.pitch, 0, c.buffer, c.offset, c.pitch, &handle,
                             nullptr, temporary),
        "CLBlast's Gemm");
  }

 private:
  const ProductSpec spec_;
};

}  // namespace

std::unique_ptr<Routine> PlanProduct(const ProductSpec& spec) {
  if (spec.arithmetic.dtype != DType::kF32 || spec.epilogue != Epilogue{}) {
    return nullptr;
  }
  return std::make_unique<Product>(spec);
}

}  // namespace inferry::gpu::opencl
