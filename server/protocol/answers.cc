#include "server/protocol/answers.h"

#include "engine/base/probabilities.h"

namespace inferry {
namespace {

template <typename Scored, typename Wire>
void WriteClass(const Scored& scored, Wire& wire) {
  wire.set_class_id(scored.class_id);
  wire.set_class_name(scored.class_name);
  wire.set_probability(scored.probability);
}

template <typename Wire>
void WriteExtent(const TextExtent& extent, Wire& wire) {
  wire.set_tokens(extent.tokens);
  wire.set_truncated(extent.is_truncated);
}

template <typename Wire>
Wire& WritePoint(Point point, Wire& wire) {
  wire.set_x(point.x);
  wire.set_y(point.y);
  return wire;
}

void WriteDetection(const Detection& found, v1::Detection& wire) {
  WriteClass(found, wire);
  v1::Box& box = *wire.mutable_box();
  box.set_x_min(found.box.x_min);
  box.set_y_min(found.box.y_min);
  box.set_x_max(found.box.x_max);
  box.set_y_max(found.box.y_max);
  for (const Keypoint& keypoint : found.keypoints)
    WritePoint(keypoint.place, *wire.add_keypoints()).set_score(keypoint.score);
  if (found.polygon) {
    for (const Point corner : *found.polygon)
      WritePoint(corner, *wire.add_polygon());
  }
  if (found.mask) {
    v1::Mask& mask = *wire.mutable_mask();
    mask.add_size(found.mask->size.height);
    mask.add_size(found.mask->size.width);
    mask.mutable_counts()->Assign(found.mask->counts.begin(),
                                  found.mask->counts.end());
  }
  if (found.line) {
    wire.set_text(found.line->text);
    wire.set_text_probability(found.line->probability);
  }
  for (const ClassScore& scored : found.classes)
    WriteClass(scored, *wire.add_classes());
  wire.mutable_embedding()->Assign(found.embedding.begin(),
                                   found.embedding.end());
  for (const Detection& inner : found.detections)
    WriteDetection(inner, *wire.add_detections());
}

}  // namespace

v1::Placement ToProto(const Geometry& geometry) {
  const auto [width, height] = geometry.picture;
  v1::Placement wire;
  wire.set_width(width);
  wire.set_height(height);
  wire.set_scale_x(static_cast<double>(geometry.resized.width) / width);
  wire.set_scale_y(static_cast<double>(geometry.resized.height) / height);
  wire.set_offset_x(geometry.left);
  wire.set_offset_y(geometry.top);
  return wire;
}

v1::ClassificationList ToProto(const Classes& classes) {
  v1::ClassificationList list;
  for (const ClassScore& scored : classes)
    WriteClass(scored, *list.add_classes());
  return list;
}

v1::DetectionList ToProto(const Detections& found) {
  v1::DetectionList list;
  list.set_width(found.picture.width);
  list.set_height(found.picture.height);
  for (const Detection& detection : found.detections)
    WriteDetection(detection, *list.add_detections());
  return list;
}

v1::ClassificationList ToProto(const TextClasses& found) {
  v1::ClassificationList list = ToProto(found.classes);
  WriteExtent(found.extent, *list.mutable_text());
  for (const TextEntity& entity : found.entities) {
    v1::Entity& wire = *list.mutable_text()->add_entities();
    WriteClass(entity.type, wire);
    wire.set_start(static_cast<int32_t>(entity.start));
    wire.set_end(static_cast<int32_t>(entity.end));
    wire.set_text(entity.text);
  }
  return list;
}

v1::Embedding ToProto(const Embedding& embedding) {
  v1::Embedding wire;
  wire.mutable_values()->Assign(embedding.values.begin(),
                                embedding.values.end());
  WriteExtent(embedding.extent, wire);
  return wire;
}

void WriteRanking(std::span<const TextScore> scores, int top_k,
                  v1::RerankResponse& response) {
  for (const size_t index :
       RankBest(scores.size(), top_k > 0 ? top_k : scores.size(),
                [&](size_t i) { return scores[i].score; })) {
    v1::RankedDocument& wire = *response.add_results();
    wire.set_index(static_cast<int32_t>(index));
    wire.set_score(scores[index].score);
    WriteExtent(scores[index].extent, wire);
  }
  response.set_truncated_documents(CountTruncated(scores));
}

}  // namespace inferry
