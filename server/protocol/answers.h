// A picture's results as the messages of proto/inferry/v1, from which every
// transport makes its answer. Thread-safe.

#ifndef SERVER_PROTOCOL_ANSWERS_H_
#define SERVER_PROTOCOL_ANSWERS_H_

#include "inferry/v1/object_detector.pb.h"
#include "inferry/v1/predictor.pb.h"
#include "server/tasks/tasks.h"

namespace inferry {

v1::ClassificationList ToProto(const Classes& classes);
v1::DetectionList ToProto(const Detections& found);

}  // namespace inferry

#endif  // SERVER_PROTOCOL_ANSWERS_H_
