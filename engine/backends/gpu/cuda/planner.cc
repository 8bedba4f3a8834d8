#include "engine/backends/gpu/cuda/planner.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "engine/backends/gpu/cuda/attention_graph.h"
#include "engine/backends/gpu/cuda/convolution_graph.h"
#include "engine/backends/gpu/cuda/cudnn_engines.h"
#include "engine/backends/gpu/cuda/product.h"

namespace inferry::gpu::cuda {
namespace {

constexpr int kDefaultCandidates = 10;
constexpr int kMaxCandidates = 100;
// Beyond the limit, in case some fail to run.
constexpr int kSpareProducts = 3;

absl::StatusOr<int> CandidateLimit() {
  const char* text = std::getenv("INFERRY_CUDA_CANDIDATES");
  if (!text) return kDefaultCandidates;
  int limit = 0;
  if (!absl::SimpleAtoi(text, &limit) || limit < 1 || limit > kMaxCandidates) {
    return Invalid("INFERRY_CUDA_CANDIDATES is \"", text,
                   "\"; expected a number from 1 to ", kMaxCandidates);
  }
  return limit;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Planner>> Planner::Make(LanePool& lanes) {
  ASSIGN_OR_RETURN(const int candidates, CandidateLimit());
  ASSIGN_OR_RETURN(auto stream, CudaStream::Open(lanes));
  std::unique_ptr<Planner> planner(new Planner(std::move(stream), candidates));
  RETURN_IF_ERROR(lanes.context().Enter());
  cublasLtHandle_t cublas = nullptr;
  CUDA_TRY(cublasLtCreate, &cublas);
  planner->cublas_.reset(cublas);
  return planner;
}

Planner::Choice Planner::Choose(const ProductSpec& spec) {
  ASSIGN_OR_RETURN(auto routines, FindProducts(cublas_.get(), spec,
                                               candidates_ + kSpareProducts));
  ASSIGN_OR_RETURN(Trial trial, Trial::Prepare(*stream_, OperandBytesOf(spec)));
  return trial.Race(
      routines.size(), candidates_,
      [&](size_t i) -> Device::Planned { return std::move(routines[i]); });
}

Planner::Choice Planner::Choose(const ConvolutionSpec& spec) {
  ASSIGN_OR_RETURN(OperationGraph graph, GraphOf(spec));
  ASSIGN_OR_RETURN(Trial trial,
                   Trial::Prepare(*stream_, graph.operand_bytes()));
  Choice choice =
      RaceEngines(std::move(graph), trial, candidates_, /*may_compile=*/false);
  if (!choice.ok() || spec.epilogue == Epilogue() || candidates_ == 1)
    return choice;

  // Few engines take an epilogue without tensor cores, and those can be several
  // times slower than the best of all.
  ConvolutionSpec plain_spec = spec;
  plain_spec.epilogue = {};
  ASSIGN_OR_RETURN(graph, GraphOf(plain_spec));
  const Choice plain =
      RaceEngines(std::move(graph), trial, candidates_, /*may_compile=*/false);
  if (!plain.ok() || choice->milliseconds <= plain->milliseconds) return choice;
  ASSIGN_OR_RETURN(const float pass, trial.PassMilliseconds());
  // A residual is half as much again to move.
  const float unfused =
      plain->milliseconds + pass * (spec.epilogue.residual ? 1.5F : 1);
  if (unfused < choice->milliseconds)
    return Unsupported("it is faster unfused");
  return choice;
}

Planner::Choice Planner::Choose(const AttentionSpec& spec) {
  ASSIGN_OR_RETURN(OperationGraph graph, GraphOf(spec));
  ASSIGN_OR_RETURN(Trial trial,
                   Trial::Prepare(*stream_, graph.operand_bytes()));
  // Each candidate takes seconds to compile.
  return RaceEngines(std::move(graph), trial, /*limit=*/1,
                     /*may_compile=*/true);
}

Planner::Choice Planner::RaceEngines(OperationGraph graph, Trial& trial,
                                     int limit, bool may_compile) {
  RETURN_IF_ERROR(graph.Finish(stream_->cudnn()));
  const auto shared = std::make_shared<const OperationGraph>(std::move(graph));
  const auto race = [&](bool last_resort) -> Choice {
    ASSIGN_OR_RETURN(auto engines,
                     FindEngines(*shared, {.last_resort = last_resort,
                                           .may_compile = may_compile}));
    return trial.Race(engines.size(), limit, [&](size_t i) {
      return PlanEngine(shared, std::move(engines[i]));
    });
  };
  Choice likely = race(/*last_resort=*/false);
  if (likely.ok()) return likely;
  Choice last = race(/*last_resort=*/true);
  if (last.ok() || absl::IsUnimplemented(likely.status())) return last;
  return likely;
}

}  // namespace inferry::gpu::cuda
