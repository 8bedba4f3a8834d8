// One request's way through a pipeline.

#ifndef SERVER_SERVABLES_PIPELINE_PIPELINE_RUN_H_
#define SERVER_SERVABLES_PIPELINE_PIPELINE_RUN_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "server/scheduling/work_queue.h"
#include "server/servables/pipeline/pipeline_steps.h"

namespace inferry {

struct PipelinePicture {
  size_t bytes = 0;  // What making it and holding it need.
  std::function<absl::StatusOr<Crop::Source>()> make;  // Called on the pool.
};

struct PipelineRequest {
  WorkQueue& decoding;  // It and the steps must last until `done` has returned.
  std::vector<PipelineMember> members;
  std::vector<PipelinePicture> pictures;  // At least one.
  DetectOptions options;
  TicketPtr ticket;
  Servable::Done done;
};

// Never waits. `done` is called once no step of the request is under way, with
// Detections for each picture or with the first error. Thread-safe.
void RunPipeline(PipelineRequest request);

}  // namespace inferry

#endif  // SERVER_SERVABLES_PIPELINE_PIPELINE_RUN_H_
