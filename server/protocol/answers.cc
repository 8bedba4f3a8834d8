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

}  // namespace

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
  for (const Detection& detection : found.detections) {
    v1::Detection& wire = *list.add_detections();
    WriteClass(detection, wire);
    v1::Box& box = *wire.mutable_box();
    box.set_x_min(detection.box.x_min);
    box.set_y_min(detection.box.y_min);
    box.set_x_max(detection.box.x_max);
    box.set_y_max(detection.box.y_max);
  }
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

v1::Embedding ToProto(const TextEmbedding& embedding) {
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
