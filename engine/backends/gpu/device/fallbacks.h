// Counts the times that a device has had to take a slower way, and tells of the
// first of each kind. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_FALLBACKS_H_
#define ENGINE_BACKENDS_GPU_DEVICE_FALLBACKS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace inferry::gpu {

class Fallbacks {
 public:
  enum Kind : uint8_t { kRoutine, kRecording, kSieve };
  using Warn = std::function<void(const std::string&)>;

  // `warn` may be null.
  Fallbacks(std::string device, Warn warn)
      : device_(std::move(device)), warn_(std::move(warn)) {}

  void Note(Kind kind, const absl::Status& cause) {
    if (++counts_[kind] > 1 || warn_ == nullptr) return;
    warn_(absl::StrCat(device_, " ", kWarnings[kind], ": ", cause.message()));
  }
  uint64_t count(Kind kind) const { return counts_[kind]; }

 private:
  static constexpr std::array kWarnings = {
      "runs a layer in a slower way, since its library failed",
      "launches a plan's steps one by one, since recording them failed",
      "copies back all of a detector's boxes, since filtering them failed"};

  const std::string device_;
  const Warn warn_;
  std::array<std::atomic<uint64_t>, kWarnings.size()> counts_ = {};
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_FALLBACKS_H_
