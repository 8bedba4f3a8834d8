// Charges what a thread allocates to the ledger, as the work that it is doing.

#ifndef ENGINE_BASE_MEMORY_SCOPE_H_
#define ENGINE_BASE_MEMORY_SCOPE_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/base/ledger.h"

namespace inferry {

// Smaller blocks are not reserved one by one, but measured.
inline constexpr size_t kLargeBlockBytes = size_t{128} << 10;

// What one load holds. Thread-safe.
class LoadAccount {
 public:
  void Add(size_t bytes);  // Which the ledger has as kLoading.
  void Release(size_t bytes);
  void Close();

 private:
  std::mutex mutex_;
  size_t bytes_ = 0;
  bool is_closed_ = false;
};

// Bytes of the ledger, until it is destroyed. Thread-compatible.
class Reservation {
 public:
  Reservation() = default;
  // Of bytes that have been taken. kLoading needs an `account`.
  Reservation(MemoryKind kind, size_t bytes,
              std::shared_ptr<LoadAccount> account = nullptr);
  Reservation(Reservation&& other) noexcept { Swap(other); }
  Reservation& operator=(Reservation other) noexcept {
    Swap(other);
    return *this;
  }
  ~Reservation();

  size_t bytes() const { return bytes_; }
  void MoveTo(MemoryKind kind);  // Not from or to kLoading.

 private:
  void Swap(Reservation& other) noexcept;

  MemoryKind kind_ = MemoryKind::kTensors;
  size_t bytes_ = 0;
  std::shared_ptr<LoadAccount> account_;
};

// What is left of the ledger's promise to a run. The tensors that the calling
// thread reserves draw it down. For that thread's stack.
class Promise {
 public:
  Promise();
  Promise(const Promise&) = delete;
  Promise& operator=(const Promise&) = delete;
  ~Promise();

  // Ends what is left, and asks for `bytes`. As much as it once had is never
  // refused, so that a loop need not win its place again at each turn.
  bool TryRenew(size_t bytes);
  // Takes over the `bytes` that the ledger has just promised.
  void Hold(size_t bytes);
  void Draw(size_t bytes);

 private:
  Promise* const outer_;
  size_t left_ = 0;
  size_t most_ = 0;
};

// As Ledger::Take. While the calling thread loads, weights and tensors belong
// to that load.
absl::StatusOr<Reservation> ReserveMemory(MemoryKind kind, size_t bytes,
                                          size_t bytes_to_follow = 0);

// For a tensor. It reserves nothing outside a MemoryScope or a RunScope: such a
// thread must not wait, and its tensors are part of a request.
absl::StatusOr<Reservation> ReserveTensor(size_t bytes);

// `block`, which now also holds `reservation` until it has been freed.
std::shared_ptr<std::byte> Holding(Reservation reservation,
                                   std::shared_ptr<std::byte> block);

// As Ledger::CheckCouldFit, for the calling thread's work. For kArenas, the
// answer does not depend on what else is running, so a load may go by it.
absl::Status CheckCouldFit(MemoryKind kind, size_t bytes);

// As Ledger::EvictFrom, for the calling thread's work.
bool EvictFromDevice(const std::string& device, size_t bytes,
                     WaitingLine::Duration waited);

// Work of the calling thread that gives its memory back when it ends, so that
// others may wait for it. Scopes nest. With no limit they do nothing.
class MemoryScope {
 public:
  using Work = absl::FunctionRef<absl::Status()>;

  // These turn what `work` throws into an error, and give the ledger's own
  // refusal if that is why it failed.
  static absl::Status Run(Work work);
  // Reserves `bytes` for `work`, and nothing for what it allocates.
  static absl::Status Prepaid(MemoryKind kind, size_t bytes, Work work);

  // The refusal that the calling thread's work has met, if any.
  static absl::Status Refusal();

  // For a program's operator new, which should fail if this does. It reserves
  // nothing outside a scope.
  static bool CoversHeap();
  static absl::StatusOr<Reservation> ReserveHeap(size_t bytes);

  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;

 private:
  friend class LoadInProgress;
  friend absl::StatusOr<Reservation> ReserveMemory(MemoryKind, size_t, size_t);
  friend absl::StatusOr<Reservation> ReserveTensor(size_t);
  friend absl::Status CheckCouldFit(MemoryKind, size_t);
  friend bool EvictFromDevice(const std::string&, size_t,
                              WaitingLine::Duration);

  explicit MemoryScope(bool is_prepaid);
  ~MemoryScope();

  static Ledger::Claim ClaimFor(MemoryKind kind, size_t bytes);
  absl::Status Note(absl::Status status);
  absl::Status CountSmall(size_t bytes);

  MemoryScope* const outer_;
  const bool is_prepaid_;
  const WaitingLine::Holder holder_;
  std::shared_ptr<LoadAccount> account_;  // If it is a load's own scope.
  bool is_for_load_ = false;
  bool may_use_set_aside_ = false;
  size_t unmeasured_bytes_ = 0;
  absl::Status refusal_;
};

// While it lives, the calling thread's heap is charged to no scope, and so is
// never refused. For the ledger's own blocks, and those of a RunControl.
class OutsideScopes {
 public:
  OutsideScopes();
  OutsideScopes(const OutsideScopes&) = delete;
  OutsideScopes& operator=(const OutsideScopes&) = delete;
  ~OutsideScopes();

 private:
  MemoryScope* const left_;
};

// A model being read and compiled. What it allocated, and is still there when
// this is destroyed, then counts as weights. Thread-compatible.
class LoadInProgress {
 public:
  // With nothing served meanwhile, its peak may use what is set aside.
  explicit LoadInProgress(bool is_alone = false) : is_alone_(is_alone) {}
  LoadInProgress(const LoadInProgress&) = delete;
  LoadInProgress& operator=(const LoadInProgress&) = delete;
  ~LoadInProgress() { account_->Close(); }

  // As MemoryScope::Run. Any refusal fails it, even one that `work` got past:
  // what a model becomes must not depend on what else was running.
  absl::Status Run(MemoryScope::Work work);

  // Whether what it holds now leaves room to serve.
  static absl::Status CheckRoomToServe();

 private:
  const bool is_alone_;
  const std::shared_ptr<LoadAccount> account_ = std::make_shared<LoadAccount>();
};

}  // namespace inferry

#endif  // ENGINE_BASE_MEMORY_SCOPE_H_
