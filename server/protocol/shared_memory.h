// Triton's system shared memory: regions in which clients on this machine put
// inputs and get outputs.
//
// Nothing is mapped. Bytes are copied with pread and pwrite, so a client can
// neither crash the server by shrinking its object, nor change an input after
// it has been checked.

#ifndef SERVER_PROTOCOL_SHARED_MEMORY_H_
#define SERVER_PROTOCOL_SHARED_MEMORY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/ticket.h"

namespace inferry {

struct SharedMemoryOptions {
  bool is_allowed = false;
  std::string key_prefix;
};

struct RegionSpec {
  std::string name;
  std::string key;
  uint64_t offset = 0;
  uint64_t byte_size = 0;
};

// What a tensor's parameters say.
struct SharedPlace {
  // As in Triton, either one asks for shared memory, and needs the other.
  bool IsSet() const { return region || byte_size; }

  std::optional<std::string> region;
  std::optional<uint64_t> byte_size;
  uint64_t offset = 0;
};

class SharedRegion;

// One tensor's bytes, known to lie in a region. Unregistering that waits for
// all copies of this. Thread-safe.
struct SharedWindow {
  absl::StatusOr<std::string> Read(MemoryCharge& memory) const;
  absl::Status CheckRoom(size_t bytes) const;
  absl::Status Write(absl::string_view bytes) const;

  std::shared_ptr<const SharedRegion> region;
  uint64_t offset = 0;  // In the object.
  uint64_t size = 0;
};

// Thread-safe. A caller sees only the regions of its own token, and none unless
// it comes over loopback.
class SharedMemory {
 public:
  static constexpr size_t kMostRegions = 256;

  explicit SharedMemory(SharedMemoryOptions options = {})
      : options_(std::move(options)) {}

  bool is_allowed() const { return options_.is_allowed; }

  absl::Status Register(const RegionSpec& spec, const Ticket& caller);
  // For these two, an empty `name` stands for all.
  absl::StatusOr<std::vector<RegionSpec>> List(const std::string& name,
                                               const Ticket& caller) const;
  // Calls `done` once no request uses them: at once, or later on any thread.
  void Unregister(const std::string& name, const Ticket& caller,
                  std::function<void()> done);

  absl::StatusOr<SharedWindow> Open(const SharedPlace& place,
                                    const Ticket& caller) const;

 private:
  using OwnerAndName = std::pair<std::string, std::string>;

  absl::Status CheckCaller(const Ticket& caller) const;

  const SharedMemoryOptions options_;
  mutable std::mutex mutex_;
  std::map<OwnerAndName, std::shared_ptr<SharedRegion>> regions_;
};

// Fails if a key could name one of the server's own `paths`, a file inside it
// or a file beside it. Thread-safe.
absl::Status CheckClientsCannotReach(std::span<const std::string> paths);

}  // namespace inferry

#endif  // SERVER_PROTOCOL_SHARED_MEMORY_H_
