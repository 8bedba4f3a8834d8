#include "engine/backends/gpu/device/routine_cache.h"

#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "engine/backends/gpu/device/kernel_cache.h"
#include "engine/base/file.h"
#include "engine/base/status.h"

namespace inferry::gpu {
namespace {

// Plans keep the routines that they use, so forgetting all of them is safe.
constexpr size_t kMaxRoutines = 4096;
// Then a disturbed timing has to do, though it is not stored.
constexpr int kMostTries = 3;
// A round has plans made again, so it waits for the last winner, or so many.
constexpr int kWinnersInRound = 64;

template <typename... Numbers>
std::string Listed(Numbers... numbers) {
  return absl::StrCat(absl::StrCat(static_cast<int64_t>(numbers), " ")...);
}

template <typename Spec>
std::string KindOf(const Spec& spec) {
  return Listed(spec.arithmetic.dtype, spec.arithmetic.allows_tf32,
                spec.arithmetic.alignment, spec.epilogue.bias,
                spec.epilogue.residual, spec.epilogue.activation, spec.batch);
}

// Empty for attention, which is not tuned.
std::string TextOf(const RoutineSpec& spec) {
  std::string text;
  if (const auto* p = std::get_if<ProductSpec>(&spec)) {
    text = "product " + KindOf(*p) +
           Listed(p->rows, p->columns, p->depth, p->widens);
    for (const MatrixLayout& layout : {p->left, p->right, p->output})
      text += Listed(layout.transposed, layout.pitch, layout.batch_stride);
  } else if (const auto* c = std::get_if<ConvolutionSpec>(&spec)) {
    text = "convolution " + KindOf(*c) +
           Listed(c->channels, c->filters, c->groups);
    for (const WindowAxis& axis : c->axes)
      text += Listed(axis.input, axis.size, axis.stride, axis.dilation,
                     axis.before, axis.after);
  }
  return text;
}

}  // namespace

std::filesystem::path RoutineCache::FileOf(const RoutineSpec& spec) const {
  return folder_ /
         (HexDigestOf(device_.info().tuning + TextOf(spec)) + ".winner");
}

std::optional<int> RoutineCache::ReadWinner(const RoutineSpec& spec) const {
  constexpr uint64_t kMaxFileBytes = 16;
  int candidate = 0;
  if (folder_.empty() ||
      !absl::SimpleAtoi(ReadFile(FileOf(spec), kMaxFileBytes).value_or(""),
                        &candidate) ||
      candidate < Device::kPlainerWins)
    return std::nullopt;
  return candidate;
}

void RoutineCache::StoreWinner(const RoutineSpec& spec, int candidate) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  PublishFile(FileOf(spec), absl::StrCat(candidate));
}

absl::StatusOr<std::shared_ptr<const Routine>> RoutineCache::Make(
    const RoutineSpec& spec, int candidate) {
  if (candidate == Device::kPlainerWins) return nullptr;
  Device::Planned planned = device_.Plan(spec, candidate);
  if (planned.ok()) return *std::move(planned);
  RETURN_IF_ERROR(device_.CheckHealth());
  if (absl::IsResourceExhausted(planned.status())) return planned.status();
  fallbacks_.Note(Fallbacks::kRoutine, planned.status());
  return nullptr;
}

absl::StatusOr<std::shared_ptr<const Routine>> RoutineCache::For(
    const RoutineSpec& spec) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found = routines_.find(spec);
    if (found != routines_.end()) return found->second;
  }
  const bool tunes = !device_.info().tuning.empty() &&
                     !std::holds_alternative<AttentionSpec>(spec);
  std::optional<int> winner = tunes ? ReadWinner(spec) : 0;
  if (!winner && !tunes_later_) {
    if (const absl::StatusOr<int> tuned = device_.Tune(spec); tuned.ok()) {
      winner = *tuned;
      StoreWinner(spec, *tuned);
    }
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const Routine> routine,
                   Make(spec, winner.value_or(0)));
  const std::scoped_lock lock(mutex_);
  if (routines_.size() >= kMaxRoutines) routines_.clear();
  const auto [entry, is_new] = routines_.emplace(spec, routine);
  if (is_new && routine != nullptr && !winner && tunes_later_ &&
      untuned_.size() < kMaxRoutines)
    untuned_.push_back({spec});
  return entry->second;
}

void RoutineCache::Decline(const RoutineSpec& spec, const absl::Status& cause) {
  fallbacks_.Note(Fallbacks::kRoutine, cause);
  const std::scoped_lock lock(mutex_);
  routines_[spec] = nullptr;
  ++round_;
}

bool RoutineCache::HasReplaced(const RoutineSpec& spec,
                               const Routine& routine) const {
  const std::scoped_lock lock(mutex_);
  const auto found = routines_.find(spec);
  return found != routines_.end() && found->second.get() != &routine;
}

bool RoutineCache::HasUntuned() const {
  const std::scoped_lock lock(mutex_);
  return !untuned_.empty();
}

void RoutineCache::TuneNext(absl::FunctionRef<bool()> was_disturbed) {
  std::unique_lock lock(mutex_);
  if (untuned_.empty()) return;
  Untuned next = std::move(untuned_.front());
  untuned_.pop_front();
  lock.unlock();
  const absl::StatusOr<int> winner = device_.Tune(next.spec);
  const bool is_sound = winner.ok() && !was_disturbed();
  if (!is_sound && ++next.tries < kMostTries) {
    lock.lock();
    return untuned_.push_back(std::move(next));
  }
  if (is_sound) StoreWinner(next.spec, *winner);
  const auto routine = winner.value_or(0) != 0
                           ? std::optional(Make(next.spec, *winner))
                           : std::nullopt;
  lock.lock();
  if (routine && routine->ok()) {
    routines_[next.spec] = **routine;
    ++unused_winners_;
  }
  if (unused_winners_ >= (untuned_.empty() ? 1 : kWinnersInRound)) {
    unused_winners_ = 0;
    ++round_;
  }
}

}  // namespace inferry::gpu
