#include "server/servables/pipeline/pipeline.h"

#include <memory>
#include <utility>

#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/pipeline/pipeline_run.h"

namespace inferry {
namespace {

constexpr int64_t kBytesPerPixel = 3;

absl::StatusOr<PipelinePicture> ToDecode(std::string encoded,
                                         int64_t max_pixels,
                                         const ModelMetrics& metrics,
                                         const MemoryBudget& budget,
                                         int64_t& all_pixels) {
  ASSIGN_OR_RETURN(const PictureHeader header,
                   ReadPictureHeader(encoded, max_pixels));
  all_pixels += header.stored.area();
  // A JPEG's rows go straight into the result; the others are whole first.
  const size_t bytes =
      BytesToDecode(header, header.upright()) +
      (header.is_reducible ? 0 : kBytesPerPixel * header.stored.area());
  if (bytes + encoded.size() >= budget.size()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("decoding it needs ", bytes,
                     " bytes of memory, but the server's --memory-budget is ",
                     budget.size()));
  }
  const auto decode =
      [file = std::make_shared<const std::string>(std::move(encoded)),
       max_pixels, &metrics]() -> absl::StatusOr<Crop::Source> {
    const Clock::time_point start = Clock::now();
    ASSIGN_OR_RETURN(Picture picture, DecodePicture(*file, max_pixels));
    metrics.ObserveDecodeTime(Clock::now() - start);
    return std::make_shared<const Picture>(std::move(picture));
  };
  return PipelinePicture{bytes, decode};
}

}  // namespace

Signature PipelineSignature(const PictureLimits& limits) {
  const Shape column = {kOpenSize, 1};
  return {
      .model_inputs = {{"images", DType::kU8, column}},
      .picture_input = 0,
      .filled_by_picture = {true},
      .picture_limits = limits,
      .max_batch_size = static_cast<int64_t>(limits.pictures),
      .inputs = {{.name = "images", .is_bytes = true, .shape = column}},
      .outputs = {{.name = "detections", .is_bytes = true, .shape = column}}};
}

Pipeline::Pipeline(ServableInfo info, Plan plan, Scheduler& scheduler,
                   Metrics& metrics)
    : Servable(std::move(info), metrics),
      plan_(std::move(plan)),
      decoding_(scheduler) {}

absl::Status Pipeline::Offers(Task task) const {
  if (task == Task::kDetect) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("it cannot ", NameOf(task),
                   ": a pipeline answers with detections; use Detect"));
}

absl::StatusOr<std::vector<PipelineMember>> Pipeline::FindMembers() const {
  absl::StatusOr<std::vector<PipelineMember>> members =
      FitMembers(plan_.steps, plan_.find);
  if (members.ok()) return members;
  return absl::FailedPreconditionError(members.status().message());
}

absl::Status Pipeline::CheckMembers() const {
  return CheckMembersOf(
      *this, [this]() -> absl::StatusOr<std::vector<ModelPtr>> {
        ASSIGN_OR_RETURN(const std::vector<PipelineMember> members,
                         FindMembers());
        return ModelsOf(members);
      });
}

std::vector<StepReport> Pipeline::ListSteps() const {
  std::vector<StepReport> steps;
  steps.reserve(plan_.steps.size());
  for (const PipelineStep& step : plan_.steps)
    steps.push_back(
        {.node = step.title, .operation = step.model, .backend = "member"});
  return steps;
}

// Start screens the members, once it has looked them up.
absl::StatusOr<std::shared_ptr<const Announcement>> Pipeline::Screen(
    const Caller& /*caller*/) const {
  return nullptr;
}

absl::Status Pipeline::Start(Query query, Inputs inputs,
                             const TicketPtr& ticket, Done done) const {
  RETURN_IF_ERROR(CheckCallers(*this, *ticket));
  const auto& options = std::get<DetectOptions>(query);
  RETURN_IF_ERROR(CheckOptions(options));
  if (inputs.pictures.empty() && inputs.crops.empty())
    return Invalid("a pipeline takes `images`, and no tensors");
  ASSIGN_OR_RETURN(std::vector<PipelineMember> members, FindMembers());
  // Early steps are not run for a request that a later one would refuse.
  for (const PipelineMember& member : members) {
    RETURN_IF_ERROR(Annotate(member.model->Screen(ticket->caller).status(),
                             "model " + Quoted(member.model->name())));
  }
  std::vector<PipelinePicture> pictures;
  size_t encoded_bytes = 0;
  int64_t pixels = 0;
  for (std::string& encoded : inputs.pictures) {
    encoded_bytes += encoded.size();
    ASSIGN_OR_RETURN(
        PipelinePicture picture,
        Annotate(ToDecode(std::move(encoded), plan_.max_picture_pixels,
                          metrics(), ticket->memory.budget(), pixels),
                 absl::StrCat("images[", pictures.size(), "]")));
    pictures.push_back(std::move(picture));
  }
  if (pixels > signature().picture_limits.pixels) {
    return Invalid("the pictures of a request may have ",
                   signature().picture_limits.pixels, " pixels in all");
  }
  for (const Crop& crop : inputs.crops) {
    pictures.push_back(
        {static_cast<size_t>(kBytesPerPixel * crop.size().area()),
         [crop] { return crop.Cut(); }});
  }
  RETURN_IF_ERROR(ticket->HoldInputs(encoded_bytes));
  const int64_t rows = std::ssize(pictures);
  RunPipeline({.decoding = decoding_,
               .members = std::move(members),
               .pictures = std::move(pictures),
               .options = options,
               .ticket = ticket,
               .done = [this, rows, done = std::move(done)](
                           absl::StatusOr<Results> results) {
                 if (results.ok()) statistics().AddBatch(rows);
                 done(std::move(results));
               }});
  return absl::OkStatus();
}

}  // namespace inferry
