// Predict, classify and detect, whatever the protocol.

#ifndef SERVER_TASKS_TASKS_H_
#define SERVER_TASKS_TASKS_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/results.h"
#include "server/batching/job.h"
#include "server/metrics/metrics.h"
#include "server/repository/repository.h"

namespace inferry {

inline constexpr size_t kMaxPicturesPerRequest = 1024;
inline constexpr size_t kMaxOutputBytes = size_t{1} << 30;
inline constexpr int kDefaultTopClasses = 5;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// What all requests have.
struct Request {
  std::string model;
  std::string version;  // Empty for the highest that is ready.
  // Set by a protocol that has looked the model up already, so that the same
  // version answers.
  ModelPtr found;
  std::vector<NamedTensor> inputs;
  std::vector<std::string> images;  // Encoded.
  Caller caller;
  Clock::time_point arrived = Clock::now();
  // Set by a protocol that could not read the request. It becomes the answer,
  // and is counted like any other.
  absl::Status fault;
};

template <typename Result>
struct Answer {
  std::string model;
  std::string model_version;
  std::vector<Result> results;
};

// Called exactly once: at once, or later on a worker.
template <typename Result>
using Reply = std::function<void(absl::StatusOr<Answer<Result>>)>;

// The results for one picture, best first.
using Classes = std::vector<ClassScore>;
struct Detections {
  Size picture;
  std::vector<Detection> detections;
};

// Thread-safe, and never waits for a request to run.
class Tasks {
 public:
  Tasks(const Repository& repository, Metrics& metrics)
      : repository_(repository), metrics_(metrics) {}

  // Answers with the model's outputs, in its order.
  void Predict(Request request, Reply<NamedTensor> reply) const;

  // These answer with a result for each picture.
  void Classify(Request request, int top_k, Reply<Classes> reply) const;
  void Detect(Request request, const DetectOptions& options,
              Reply<Detections> reply) const;

 private:
  template <typename Result, typename Prepare>
  void Start(const char* task, Request request, const Prepare& prepare,
             Reply<Result> reply) const;

  const Repository& repository_;
  Metrics& metrics_;
};

}  // namespace inferry

#endif  // SERVER_TASKS_TASKS_H_
