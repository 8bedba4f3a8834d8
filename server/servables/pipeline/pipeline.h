// A detector and the models that run on its objects, as one servable. Its
// members are looked up for each request, so any of them may be swapped while
// it serves.

#ifndef SERVER_SERVABLES_PIPELINE_PIPELINE_H_
#define SERVER_SERVABLES_PIPELINE_PIPELINE_H_

#include <string>
#include <vector>

#include "server/scheduling/work_queue.h"
#include "server/servables/pipeline/pipeline_steps.h"
#include "server/servables/servable.h"

namespace inferry {

// Pictures in, and over the Open Inference Protocol the JSON of their
// detections out.
Signature PipelineSignature(const PictureLimits& limits);

// Thread-safe. `scheduler` and `metrics` must outlive it.
class Pipeline final : public Servable {
 public:
  struct Plan {
    std::vector<PipelineStep> steps;
    FindModel find;
    size_t nesting = 1;
    int64_t max_picture_pixels = kMaxPicturePixels;
  };

  Pipeline(ServableInfo info, Plan plan, Scheduler& scheduler,
           Metrics& metrics);

  absl::Status Offers(Task task) const override;
  absl::Status CheckMembers() const override;
  size_t nesting() const override { return plan_.nesting; }
  std::string ListContexts() const override { return "its members' contexts"; }
  std::string UnbatchableReason() const override {
    return "it is a pipeline, whose members form their own batches";
  }
  std::vector<StepReport> ListSteps() const override;
  absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      const Caller& caller) const override;

 private:
  absl::Status Start(Query query, Inputs inputs, const TicketPtr& ticket,
                     Done done) const override;
  absl::StatusOr<std::vector<PipelineMember>> FindMembers() const;

  const Plan plan_;
  mutable WorkQueue decoding_;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_PIPELINE_PIPELINE_H_
