// The tensors that pass between a program's segments.

#ifndef ENGINE_RUNTIME_LIVE_TENSORS_H_
#define ENGINE_RUNTIME_LIVE_TENSORS_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/runtime/program.h"

namespace inferry {

// A value that it was not given is one of the program's constants. Not
// thread-safe.
class LiveTensors {
 public:
  explicit LiveTensors(const Program& program) : program_(program) {}

  size_t bytes() const { return bytes_; }

  void Add(const Values& values, std::span<const Tensor> tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      bytes_ += tensors[i].byte_size();
      tensors_.insert_or_assign(values[i].id, tensors[i]);
    }
  }

  std::vector<Tensor> Get(const Values& values) const {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const Value value : values) {
      const auto found = tensors_.find(value.id);
      tensors.push_back(found != tensors_.end()
                            ? found->second
                            : program_.constants.at(value.id));
    }
    return tensors;
  }

  size_t BytesBesides(const Values& values) const {
    size_t bytes = bytes_;
    for (const Value value : values) {
      if (const auto found = tensors_.find(value.id); found != tensors_.end())
        bytes -= std::min(bytes, found->second.byte_size());
    }
    return bytes;
  }

  void Drop(const Values& values) {
    for (const Value value : values) {
      bytes_ -= tensors_.at(value.id).byte_size();
      tensors_.erase(value.id);
    }
  }

 private:
  const Program& program_;
  std::unordered_map<int, Tensor> tensors_;
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_LIVE_TENSORS_H_
