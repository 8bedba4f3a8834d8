// A device's routines: which candidate runs each spec, and which have failed.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_ROUTINE_CACHE_H_
#define ENGINE_BACKENDS_GPU_DEVICE_ROUTINE_CACHE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/backends/gpu/device/fallbacks.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu {

// The winner for each spec is kept in `folder`, where a wrong or missing file
// only costs time. Thread-safe. What it is given must outlive it.
class RoutineCache {
 public:
  // With `tunes_later`, a spec that has no winner takes its first candidate
  // until TuneNext comes to it. Otherwise it is tuned at once.
  RoutineCache(Device& device, Fallbacks& fallbacks,
               std::filesystem::path folder, bool tunes_later)
      : device_(device),
        fallbacks_(fallbacks),
        folder_(std::move(folder)),
        tunes_later_(tunes_later) {}

  // Null if the driver has none, or its library fails on a healthy device.
  absl::StatusOr<std::shared_ptr<const Routine>> For(const RoutineSpec& spec);
  // For a routine that has failed to start on a healthy device.
  void Decline(const RoutineSpec& spec, const absl::Status& cause);

  // Whether For would now give another, which is tuned, or none.
  bool HasReplaced(const RoutineSpec& spec, const Routine& routine) const;
  // It rises when plans should ask that of their routines.
  int64_t round() const { return round_; }

  bool HasUntuned() const;
  // For one thread. `was_disturbed` is asked once the candidates are timed.
  void TuneNext(absl::FunctionRef<bool()> was_disturbed);

 private:
  struct Untuned {
    RoutineSpec spec;
    int tries = 0;
  };

  std::filesystem::path FileOf(const RoutineSpec& spec) const;
  std::optional<int> ReadWinner(const RoutineSpec& spec) const;
  void StoreWinner(const RoutineSpec& spec, int candidate) const;
  absl::StatusOr<std::shared_ptr<const Routine>> Make(const RoutineSpec& spec,
                                                      int candidate);

  Device& device_;
  Fallbacks& fallbacks_;
  const std::filesystem::path folder_;
  const bool tunes_later_;
  std::atomic<int64_t> round_ = 0;

  mutable std::mutex mutex_;
  std::map<RoutineSpec, std::shared_ptr<const Routine>> routines_;
  std::deque<Untuned> untuned_;
  int unused_winners_ = 0;  // Since the round last rose.
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_ROUTINE_CACHE_H_
