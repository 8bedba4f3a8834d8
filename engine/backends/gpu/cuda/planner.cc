#include "engine/backends/gpu/cuda/planner.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"

namespace inferry::gpu::cuda {

absl::StatusOr<int> CandidateLimit() {
  constexpr int kDefaultCandidates = 10;
  constexpr int kMaxCandidates = 100;
  const char* text = std::getenv("INFERRY_CUDA_CANDIDATES");
  if (!text) return kDefaultCandidates;
  int limit = 0;
  if (!absl::SimpleAtoi(text, &limit) || limit < 1 || limit > kMaxCandidates) {
    return Invalid("INFERRY_CUDA_CANDIDATES is \"", text,
                   "\"; expected a number from 1 to ", kMaxCandidates);
  }
  return limit;
}

absl::StatusOr<std::unique_ptr<Planner>> Planner::Make(LanePool& lanes) {
  ASSIGN_OR_RETURN(const int limit, CandidateLimit());
  ASSIGN_OR_RETURN(auto stream, CudaStream::Open(lanes));
  RETURN_IF_ERROR(lanes.context().Enter());
  cublasLtHandle_t cublas = nullptr;
  CUDA_TRY(cublasLtCreate, &cublas);
  return std::unique_ptr<Planner>(
      new Planner(std::move(stream), Cublas(cublas), limit));
}

Device::Planned Planner::Plan(const RoutineSpec& spec, int candidate) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(stream_->context().Enter());
  Device::Planned planned = CatchExceptions([&] {
    Device::Planned likely = MakeFirst(spec, candidate, /*last_resort=*/false);
    if (likely.ok()) return likely;
    Device::Planned last = MakeFirst(spec, 0, /*last_resort=*/true);
    return std::move(
        last.ok() || absl::IsUnimplemented(likely.status()) ? last : likely);
  });
  if (absl::IsUnimplemented(planned.status())) return nullptr;
  return planned;
}

Device::Planned Planner::MakeFirst(const RoutineSpec& spec, size_t preferred,
                                   bool last_resort) {
  ASSIGN_OR_RETURN(const Candidates candidates,
                   finder_.Find(spec, last_resort));
  if (preferred >= candidates.count) preferred = 0;
  absl::Status failure = Unsupported("no engine takes it");
  for (size_t i = 0; i < candidates.count; ++i) {
    Device::Planned made =
        candidates.make(i == 0 ? preferred : i - (i <= preferred ? 1 : 0));
    if (made.ok()) return made;
    if (absl::IsUnimplemented(failure)) failure = made.status();
  }
  return failure;
}

absl::StatusOr<int> Planner::Tune(const RoutineSpec& spec) {
  // Each of its candidates takes seconds to compile.
  if (std::holds_alternative<AttentionSpec>(spec)) return 0;
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(stream_->context().Enter());
  absl::StatusOr<int> place = CatchExceptions([&] { return Race(spec); });
  if (absl::IsUnimplemented(place.status())) return 0;
  return place;
}

absl::StatusOr<int> Planner::Race(const RoutineSpec& spec) {
  ASSIGN_OR_RETURN(const Candidates candidates,
                   finder_.Find(spec, /*last_resort=*/false));
  if (candidates.count == 0) return 0;
  ASSIGN_OR_RETURN(Trial trial,
                   Trial::Prepare(*stream_, candidates.operand_bytes));
  ASSIGN_OR_RETURN(const Trial::Winner fused,
                   trial.Race(candidates.count, limit_, candidates.make));
  const auto* const convolution = std::get_if<ConvolutionSpec>(&spec);
  if (convolution == nullptr || convolution->epilogue == Epilogue())
    return fused.place;

  // Few engines take an epilogue without tensor cores, and those can be several
  // times slower than the best of all.
  ConvolutionSpec plain_spec = *convolution;
  plain_spec.epilogue = {};
  const auto others = finder_.Find(plain_spec, /*last_resort=*/false);
  if (!others.ok()) return fused.place;
  const auto plain = trial.Race(others->count, limit_, others->make);
  if (!plain.ok() || fused.milliseconds <= plain->milliseconds)
    return fused.place;
  ASSIGN_OR_RETURN(const float pass, trial.PassMilliseconds());
  // A residual is half as much again to move.
  const float unfused =
      plain->milliseconds + pass * (convolution->epilogue.residual ? 1.5F : 1);
  return unfused < fused.milliseconds ? Device::kPlainerWins : fused.place;
}

}  // namespace inferry::gpu::cuda
