#include "server/protocol/answers.h"

namespace inferry {
namespace {

template <typename Scored, typename Wire>
void WriteClass(const Scored& scored, Wire& wire) {
  wire.set_class_id(scored.class_id);
  wire.set_class_name(scored.class_name);
  wire.set_probability(scored.probability);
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

}  // namespace inferry
