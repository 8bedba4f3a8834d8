// The objects that a pipeline has found in one picture, with the answers of its
// steps.

#ifndef SERVER_SERVABLES_PIPELINE_OBJECT_TREE_H_
#define SERVER_SERVABLES_PIPELINE_OBJECT_TREE_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servables/pipeline/pipeline_steps.h"

namespace inferry {

// The most objects of a picture, nested ones included.
inline constexpr size_t kMaxPipelineObjects = 4096;

// Steps take turns: Choose, and then Add unless it gave no crop.
// Thread-compatible.
class ObjectTree {
 public:
  explicit ObjectTree(Crop::Source picture) : picture_(std::move(picture)) {}

  // What the first step found, of which it keeps `top_k`, or with 0 all.
  absl::Status Start(const PipelineMember& first, std::vector<Detection> found,
                     size_t top_k);

  // A crop of each object that a later step runs on.
  std::vector<Crop> Choose(const PipelineMember& member);
  // That step's result for each of them.
  absl::Status Add(const PipelineMember& member, Results results);

  // About the memory that the objects hold.
  size_t bytes() const { return bytes_; }
  std::vector<Detection> Finish() &&;

 private:
  static constexpr size_t kNoParent = SIZE_MAX;

  struct Object {
    Detection found;  // Without its nested objects, which come after it.
    size_t parent;
    bool is_text_region = false;
    bool is_dropped = false;
  };
  struct Chosen {
    size_t object;
    Crop crop;
  };

  absl::Status Plant(Detection found, size_t parent, bool is_text_region,
                     int inherited_turns);
  Crop CropOf(const Object& object, const PipelineMember& member) const;
  absl::Status AddAnswer(const PipelineMember& member, const Chosen& chosen,
                         Detections inside);
  absl::Status AddAnswer(const PipelineMember& member, const Chosen& chosen,
                         Classes classes);
  absl::Status AddAnswer(const PipelineMember& member, const Chosen& chosen,
                         Embedding embedding);

  Crop::Source picture_;
  std::vector<Object> objects_;
  std::vector<Chosen> chosen_;
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_PIPELINE_OBJECT_TREE_H_
