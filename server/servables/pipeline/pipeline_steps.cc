#include "server/servables/pipeline/pipeline_steps.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "server/base/text.h"
#include "server/servables/network/loaded_network.h"

namespace inferry {
namespace {

bool Names(std::span<const std::string> classes, const std::string& name) {
  return std::ranges::any_of(classes, [&](const std::string& each) {
    return absl::EqualsIgnoreCase(each, name);
  });
}

bool FindsObjects(const PipelineMember& member) {
  return member.task == Task::kDetect && !member.reads_text;
}

absl::StatusOr<Task> ChooseTask(const PipelineStep& step, const Servable& model,
                                bool is_first) {
  if (is_first || step.task) {
    const Task task = step.task.value_or(Task::kDetect);
    RETURN_IF_ERROR(model.Offers(task));
    return task;
  }
  for (const Task task : {Task::kDetect, Task::kClassify, Task::kEmbed}) {
    if (model.Offers(task).ok()) return task;
  }
  return Invalid(
      "it neither detects, reads, classifies nor embeds pictures; give its "
      "inferry.json a preset or a head");
}

absl::StatusOr<PipelineMember> MemberFor(const PipelineStep& step,
                                         const FindModel& find, bool is_first) {
  PipelineMember member = {&step};
  ASSIGN_OR_RETURN(member.model, find(step.model, step.version));
  RETURN_IF_ERROR(member.model->signature().refusal);
  RETURN_IF_ERROR(member.model->signature().picture_refusal);
  ASSIGN_OR_RETURN(member.task, ChooseTask(step, *member.model, is_first));
  if (member.model->network() == nullptr) return member;
  const Model& model = member.model->network()->vision().model();
  if (model.image) {
    member.takes_lines = model.image->resize == ResizeMode::kTextLine;
    if (model.image->aligns_faces && !is_first)
      member.face_size = Size{model.image->width, model.image->height};
  }
  if (member.task == Task::kDetect && model.detector) {
    member.finds_text = model.detector->head->finds_text;
    member.reads_text = model.detector->head->reads_text;
  }
  if (member.task == Task::kClassify && model.classifier &&
      model.classifier->turn_above)
    member.turner = &*model.classifier;
  return member;
}

// What a pipeline finds is known only when it runs.
bool MayFindFaces(const PipelineMember& member) {
  const LoadedNetwork* const network = member.model->network();
  if (!FindsObjects(member) || network == nullptr) return FindsObjects(member);
  const std::optional<DetectorSpec>& detector =
      network->vision().model().detector;
  return detector && detector->keypoints == Crop::kFaceLandmarks;
}

absl::Status CheckClasses(const PipelineStep& step,
                          std::span<const PipelineMember> finders) {
  constexpr size_t kMostListed = 100;
  if (step.classes.empty()) return absl::OkStatus();
  std::vector<std::string> known = ObjectClassesOf(finders);
  for (const std::string& name : step.classes) {
    if (Names(known, name)) continue;
    if (known.empty()) return Invalid("`classes` needs a detector with labels");
    const bool is_cut = known.size() > kMostListed;
    if (is_cut) known.resize(kMostListed);
    return Invalid("no object can have the class ", Quoted(name),
                   "; they have ", absl::StrJoin(known, ", "),
                   is_cut ? " and more" : "");
  }
  return absl::OkStatus();
}

bool MayShareObjects(const PipelineStep& a, const PipelineStep& b) {
  return a.classes.empty() || b.classes.empty() ||
         std::ranges::any_of(a.classes, [&](const std::string& name) {
           return Names(b.classes, name);
         });
}

absl::Status CheckLater(const PipelineMember& member,
                        std::span<const PipelineMember> before) {
  RETURN_IF_ERROR(CheckClasses(*member.step, before));
  if (member.face_size && std::ranges::none_of(before, MayFindFaces)) {
    return Invalid(
        "it wants faces aligned by five landmarks, which no step before it "
        "gives; to give it plain boxes, set image.align_faces to false in its "
        "inferry.json");
  }
  if (member.face_size && member.step->margin > 0)
    return Invalid("`margin` has no effect on an aligned face");
  if (member.step->top_k > 0 &&
      (member.reads_text || member.task == Task::kEmbed))
    return Invalid("`top_k` has no effect on a step with one answer");
  for (const PipelineMember& other : before) {
    const bool both_embed =
        member.task == Task::kEmbed && other.task == Task::kEmbed;
    if ((both_embed || (member.reads_text && other.reads_text)) &&
        MayShareObjects(*member.step, *other.step)) {
      return Invalid("an object has one ", both_embed ? "embedding" : "text",
                     ", which ", other.step->title,
                     " gives already; give the two different `classes`");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckFirst(const PipelineMember& member) {
  if (!FindsObjects(member)) return Invalid("the first step must find objects");
  if (member.step->margin > 0)
    return Invalid("`margin` has no effect on the first step");
  return CheckClasses(*member.step, {&member, 1});
}

}  // namespace

bool PipelineStep::Takes(const Detection& object) const {
  const Box& box = object.box;
  return (classes.empty() || Names(classes, object.class_name)) &&
         object.probability >= min_score.value_or(0) &&
         std::min(box.x_max - box.x_min, box.y_max - box.y_min) >= min_size;
}

absl::StatusOr<std::vector<PipelineMember>> FitMembers(
    std::span<const PipelineStep> steps, const FindModel& find) {
  std::vector<PipelineMember> members;
  for (const PipelineStep& step : steps) {
    ASSIGN_OR_RETURN(
        PipelineMember member,
        Annotate(MemberFor(step, find, members.empty()), step.title));
    RETURN_IF_ERROR(Annotate(
        members.empty() ? CheckFirst(member) : CheckLater(member, members),
        step.title));
    members.push_back(std::move(member));
  }
  return members;
}

std::vector<std::string> ObjectClassesOf(
    std::span<const PipelineMember> members) {
  std::vector<std::string> names;
  for (const PipelineMember& member : members) {
    const std::vector<std::string>& labels = member.model->labels();
    if (FindsObjects(member))
      names.insert(names.end(), labels.begin(), labels.end());
  }
  return names;
}

std::vector<ModelPtr> ModelsOf(std::span<const PipelineMember> members) {
  std::vector<ModelPtr> models(members.size());
  std::ranges::transform(members, models.begin(), &PipelineMember::model);
  return models;
}

}  // namespace inferry
