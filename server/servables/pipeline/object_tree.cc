#include "server/servables/pipeline/object_tree.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/base/status.h"

namespace inferry {
namespace {

// A line that is this much taller than wide runs downward, as PaddleOCR has it.
constexpr double kUprightLineAspect = 1.5;

double AspectOf(const Crop& crop) {
  return static_cast<double>(crop.size().width) / crop.size().height;
}

// In their order, which for lines of text is that of reading.
void KeepBest(size_t count, std::vector<Detection>& found) {
  std::vector<size_t> places(found.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](size_t i) {
    return std::pair(-found[i].probability, i);
  });
  places.resize(count);
  std::ranges::sort(places);
  std::vector<Detection> best;
  best.reserve(count);
  for (const size_t i : places) best.push_back(std::move(found[i]));
  found = std::move(best);
}

}  // namespace

absl::Status ObjectTree::Start(const PipelineMember& first,
                               std::vector<Detection> found, size_t top_k) {
  // Its score has been applied, as a request may lower it.
  PipelineStep filter = *first.step;
  filter.min_score.reset();
  std::erase_if(found,
                [&](const Detection& object) { return !filter.Takes(object); });
  if (top_k > 0 && found.size() > top_k) KeepBest(top_k, found);
  for (Detection& object : found)
    RETURN_IF_ERROR(Plant(std::move(object), kNoParent, first.finds_text, 0));
  return absl::OkStatus();
}

absl::Status ObjectTree::Plant(Detection found, size_t parent,
                               bool is_text_region, int inherited_turns) {
  if (objects_.size() == kMaxPipelineObjects) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a picture may have ", kMaxPipelineObjects,
        " objects in a pipeline; raise `min_score`, or set `top_k`"));
  }
  std::vector<Detection> nested = std::exchange(found.detections, {});
  bytes_ += BytesOf({&found, 1}) + sizeof(Chosen);
  found.turns.inherited += inherited_turns;
  const size_t own = objects_.size();
  objects_.push_back({.found = std::move(found),
                      .parent = parent,
                      .is_text_region = is_text_region});
  for (Detection& inner : nested)
    RETURN_IF_ERROR(Plant(std::move(inner), own, false, inherited_turns));
  return absl::OkStatus();
}

Crop ObjectTree::CropOf(const Object& object,
                        const PipelineMember& member) const {
  const Detection& found = object.found;
  if (member.face_size)
    return Crop::OfFace(
        picture_, std::span(found.keypoints).first<Crop::kFaceLandmarks>(),
        *member.face_size);
  const float margin = member.step->margin;
  Crop crop = found.polygon ? Crop::OfPolygon(picture_, *found.polygon, margin)
                            : Crop::OfBox(picture_, found.box, margin);
  crop.Turn(found.turns.inherited);
  if (found.polygon && member.takes_lines &&
      crop.size().height >= kUprightLineAspect * crop.size().width)
    crop.Turn(1);
  crop.Turn(found.turns.own);
  return crop;
}

std::vector<Crop> ObjectTree::Choose(const PipelineMember& member) {
  chosen_.clear();
  for (size_t i = 0; i < objects_.size(); ++i) {
    const Object& object = objects_[i];
    const bool is_face = object.found.keypoints.size() == Crop::kFaceLandmarks;
    if (!object.is_dropped && member.step->Takes(object.found) &&
        (is_face || !member.face_size))
      chosen_.push_back({i, CropOf(object, member)});
  }
  // Those that make inputs of one size then lie together.
  std::ranges::sort(chosen_, {}, [](const Chosen& one) {
    return std::pair(-AspectOf(one.crop), one.object);
  });
  std::vector<Crop> crops;
  crops.reserve(chosen_.size());
  for (const Chosen& one : chosen_) crops.push_back(one.crop);
  return crops;
}

absl::Status ObjectTree::Add(const PipelineMember& member, Results results) {
  return std::visit(
      [&](auto& answers) -> absl::Status {
        if constexpr (requires {
                        AddAnswer(member, chosen_[0], std::move(answers[0]));
                      }) {
          for (size_t i = 0; i < chosen_.size(); ++i)
            RETURN_IF_ERROR(
                AddAnswer(member, chosen_[i], std::move(answers.at(i))));
          return absl::OkStatus();
        }
        return absl::InternalError("a step gave no answer for pictures");
      },
      results);
}

absl::Status ObjectTree::AddAnswer(const PipelineMember& member,
                                   const Chosen& chosen, Detections inside) {
  if (member.reads_text) {
    Object& object = objects_[chosen.object];
    if (!inside.detections.empty())
      object.found.line = std::move(inside.detections.front().line);
    object.is_dropped = object.is_text_region && !object.found.line;
    return absl::OkStatus();
  }
  for (Detection& found : inside.detections) {
    RETURN_IF_ERROR(chosen.crop.MapToSource(found));
    RETURN_IF_ERROR(Plant(std::move(found), chosen.object, member.finds_text,
                          chosen.crop.quarter_turns()));
  }
  return absl::OkStatus();
}

absl::Status ObjectTree::AddAnswer(const PipelineMember& member,
                                   const Chosen& chosen, Classes classes) {
  Object& object = objects_[chosen.object];
  if (member.turner != nullptr && !classes.empty() &&
      classes[0].probability > member.turner->turn_above)
    object.found.turns.own += member.turner->quarter_turns[classes[0].class_id];
  bytes_ += std::span(classes).size_bytes();
  std::ranges::move(classes, std::back_inserter(object.found.classes));
  return absl::OkStatus();
}

absl::Status ObjectTree::AddAnswer(const PipelineMember& /*member*/,
                                   const Chosen& chosen, Embedding embedding) {
  bytes_ += std::span(embedding.values).size_bytes();
  objects_[chosen.object].found.embedding = std::move(embedding.values);
  return absl::OkStatus();
}

std::vector<Detection> ObjectTree::Finish() && {
  std::vector<Detection> top;
  for (size_t i = objects_.size(); i-- > 0;) {
    Object& object = objects_[i];
    if (object.is_dropped) continue;
    std::ranges::reverse(object.found.detections);
    (object.parent == kNoParent ? top
                                : objects_[object.parent].found.detections)
        .push_back(std::move(object.found));
  }
  std::ranges::reverse(top);
  return top;
}

}  // namespace inferry
