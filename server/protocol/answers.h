// A picture's or a text's results as the messages of proto/inferry/v1, from
// which every transport makes its answer. Thread-safe.

#ifndef SERVER_PROTOCOL_ANSWERS_H_
#define SERVER_PROTOCOL_ANSWERS_H_

#include <algorithm>
#include <span>

#include "inferry/v1/object_detector.pb.h"
#include "inferry/v1/predictor.pb.h"
#include "server/tasks/tasks.h"

namespace inferry {

v1::Placement ToProto(const Geometry& geometry);
v1::ClassificationList ToProto(const Classes& classes);
v1::DetectionList ToProto(const Detections& found);
v1::ClassificationList ToProto(const TextClasses& found);
v1::Embedding ToProto(const Embedding& embedding);

// Adds the best `top_k`, best first; 0 takes all.
void WriteRanking(std::span<const TextScore> scores, int top_k,
                  v1::RerankResponse& response);

template <typename Result>
int CountTruncated(std::span<const Result> results) {
  return static_cast<int>(std::ranges::count_if(
      results,
      [](const Result& result) { return result.extent.is_truncated; }));
}

}  // namespace inferry

#endif  // SERVER_PROTOCOL_ANSWERS_H_
