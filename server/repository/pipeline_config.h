// What an inferry.json says of a pipeline. Thread-safe.

#ifndef SERVER_REPOSITORY_PIPELINE_CONFIG_H_
#define SERVER_REPOSITORY_PIPELINE_CONFIG_H_

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/repository/model_layout.h"
#include "server/servables/pipeline/pipeline_steps.h"

namespace inferry {

// From the config in a version's `path`, or else in the model's `folder`. None
// unless it is a pipeline.
absl::StatusOr<std::vector<PipelineStep>> ReadPipeline(
    const std::string& path, const std::string& folder);

// Of all the versions that can be read.
std::set<std::string> PipelineMembersIn(const ModelLayout& layout);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_PIPELINE_CONFIG_H_
