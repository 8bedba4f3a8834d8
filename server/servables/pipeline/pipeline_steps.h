// The steps of a pipeline, checked against its members. Thread-safe.

#ifndef SERVER_SERVABLES_PIPELINE_PIPELINE_STEPS_H_
#define SERVER_SERVABLES_PIPELINE_PIPELINE_STEPS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servables/members.h"

namespace inferry {

// As the config states it.
struct PipelineStep {
  // Whether it runs on `object`. The first step keeps only such objects.
  bool Takes(const Detection& object) const;

  std::string title;  // For errors.
  std::string model;
  std::string version;  // Empty for the latest.
  std::optional<Task> task;
  std::vector<std::string> classes;  // None means all.
  std::optional<float> min_score;
  float min_size = 0;
  float margin = 0;
  int top_k = 0;
};

// A step with the version of its model that serves now.
struct PipelineMember {
  const PipelineStep* step = nullptr;
  ModelPtr model;
  Task task = Task::kDetect;
  bool finds_text = false;
  bool reads_text = false;
  bool takes_lines = false;       // Of text, which it wants lying down.
  std::optional<Size> face_size;  // Set if it wants aligned faces.
  const ClassifierSpec* turner = nullptr;  // Set if its answer turns an object.
};

// Fails, naming the step, unless all serve and fit together. `steps` must
// outlive the result.
absl::StatusOr<std::vector<PipelineMember>> FitMembers(
    std::span<const PipelineStep> steps, const FindModel& find);

// The names of all the classes that their objects can have.
std::vector<std::string> ObjectClassesOf(
    std::span<const PipelineMember> members);
std::vector<ModelPtr> ModelsOf(std::span<const PipelineMember> members);

}  // namespace inferry

#endif  // SERVER_SERVABLES_PIPELINE_PIPELINE_STEPS_H_
