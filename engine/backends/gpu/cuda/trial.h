// Times the candidates for a routine on operands of zeros. For one thread at a
// time.

#ifndef ENGINE_BACKENDS_GPU_CUDA_TRIAL_H_
#define ENGINE_BACKENDS_GPU_CUDA_TRIAL_H_

#include <limits>
#include <memory>
#include <vector>

#include "engine/backends/gpu/cuda/stream.h"

namespace inferry::gpu::cuda {

class Trial {
 public:
  // Makes the candidate at a place in a list that has the most promising first.
  using Maker = absl::FunctionRef<Device::Planned(size_t)>;

  struct Winner {
    int place = 0;
    float milliseconds = std::numeric_limits<float>::infinity();
  };

  // `operand_bytes` is 0 for an absent operand, and the output comes last.
  // `stream` must be idle, and outlive the trial.
  static absl::StatusOr<Trial> Prepare(
      CudaStream& stream, const std::vector<size_t>& operand_bytes);

  // The fastest of the first `limit` candidates that can be run and recorded,
  // or of fewer if they take long. If none can, the first failure that is not a
  // refusal, or else Unimplemented.
  absl::StatusOr<Winner> Race(size_t count, int limit, Maker make);

  // What one more pass over the output would cost.
  absl::StatusOr<float> PassMilliseconds();

 private:
  using Event = Owned<CUevent, cuEventDestroy>;

  explicit Trial(CudaStream& stream) : stream_(stream) {}

  absl::StatusOr<float> Try(Device::Planned candidate, float to_beat);
  absl::StatusOr<float> Time(absl::FunctionRef<absl::Status()> enqueue,
                             float to_beat);

  CudaStream& stream_;
  Event start_;
  Event stop_;
  Memory memory_;
  std::vector<Address> operands_;
  size_t output_bytes_ = 0;
  Memory workspace_;
  size_t workspace_bytes_ = 0;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_TRIAL_H_
