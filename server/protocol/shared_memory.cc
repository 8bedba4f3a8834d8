#include "server/protocol/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/base/descriptor.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "server/base/text.h"

namespace inferry {

class SharedRegion {
 public:
  SharedRegion(RegionSpec spec, FileDescriptor file)
      : spec(std::move(spec)), file(std::move(file)) {}

  const RegionSpec spec;
  const FileDescriptor file;
  std::shared_ptr<void> unregistering;  // Ends with the last of its regions.
};

namespace {

// Where glibc keeps the objects.
constexpr const char* kObjectFolder = "/dev/shm";

bool Holds(uint64_t whole, uint64_t offset, uint64_t size) {
  return offset <= whole && size <= whole - offset;
}

absl::string_view WithoutFirstSlashes(absl::string_view key) {
  return key.substr(std::min(key.find_first_not_of('/'), key.size()));
}

bool IsPlainName(absl::string_view name) {
  return !name.empty() && name.size() <= NAME_MAX && ValidUtf8(name) == name &&
         std::ranges::none_of(name, absl::ascii_iscntrl);
}

absl::StatusOr<FileDescriptor> OpenObject(const RegionSpec& spec,
                                          absl::string_view prefix) {
  const absl::string_view name = WithoutFirstSlashes(spec.key);
  // glibc's semaphores lie in the same folder.
  if (spec.key.size() > NAME_MAX || !IsPlainName(name) ||
      absl::StrContains(name, '/') || absl::StartsWith(name, "sem."))
    return Invalid("`key` must be a name for shm_open, such as /input0");
  if (!absl::StartsWith(name, WithoutFirstSlashes(prefix))) {
    return absl::PermissionDeniedError(
        "`key` must start with the server's --client-shm-prefix");
  }
  // A pipe of that name must not hold the thread.
  FileDescriptor file(shm_open(absl::StrCat("/", name).c_str(),
                               O_RDWR | O_NONBLOCK, /*mode=*/0));
  struct stat facts = {};
  // A second link could be a file from one of the server's folders.
  if (!file.is_open() || fstat(file.get(), &facts) != 0 ||
      !S_ISREG(facts.st_mode) || facts.st_nlink != 1) {
    return Invalid("the server cannot read and write the shared memory object ",
                   Quoted(spec.key),
                   "; it needs the client's /dev/shm and user");
  }
  if (!Holds(facts.st_size, spec.offset, spec.byte_size)) {
    return Invalid("`offset` and `byte_size` reach past the object's ",
                   facts.st_size, " bytes");
  }
  return file;
}

absl::Status HasShrunk(const SharedRegion& region) {
  return Invalid("the shared memory region ", Quoted(region.spec.name),
                 " has shrunk since it was registered");
}

absl::Status NoSuchRegion(const std::string& name) {
  return absl::NotFoundError(
      absl::StrCat("no shared memory region ", Quoted(name), " is registered"));
}

}  // namespace

absl::StatusOr<std::string> SharedWindow::Read(MemoryCharge& memory) const {
  RETURN_IF_ERROR(memory.Admit(memory.bytes() + size));
  std::string bytes(size, '\0');
  if (!ReadAt(region->file.get(), offset,
              std::as_writable_bytes(std::span(bytes)))
           .ok())
    return HasShrunk(*region);
  return bytes;
}

absl::Status SharedWindow::CheckRoom(size_t bytes) const {
  if (bytes > size) {
    return Invalid("it has ", bytes,
                   " bytes, but `shared_memory_byte_size` is ", size);
  }
  struct stat facts = {};
  // Writing would make it grow again.
  if (fstat(region->file.get(), &facts) != 0 ||
      !Holds(facts.st_size, offset, bytes))
    return HasShrunk(*region);
  return absl::OkStatus();
}

absl::Status SharedWindow::Write(absl::string_view bytes) const {
  RETURN_IF_ERROR(CheckRoom(bytes.size()));
  absl::Status written =
      WriteAt(region->file.get(), offset,
              std::as_bytes(std::span(bytes.data(), bytes.size())));
  if (written.ok()) return written;
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot write to shared memory: ", written.message()));
}

absl::Status SharedMemory::CheckCaller(const Ticket& caller) const {
  if (!options_.is_allowed)
    return Unsupported("shared memory needs the server's --allow-client-shm");
  if (caller.is_local) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "shared memory is only for clients that connect over loopback");
}

absl::Status SharedMemory::Register(const RegionSpec& spec,
                                    const Ticket& caller) {
  RETURN_IF_ERROR(CheckCaller(caller));
  if (!IsPlainName(spec.name))
    return Invalid("a region needs a `name` of 1 to ", NAME_MAX,
                   " bytes of text");
  ASSIGN_OR_RETURN(FileDescriptor file, OpenObject(spec, options_.key_prefix));
  const OwnerAndName place = {caller.owner, spec.name};
  const std::lock_guard lock(mutex_);
  if (regions_.contains(place)) {
    return absl::AlreadyExistsError(absl::StrCat("the shared memory region ",
                                                 Quoted(spec.name),
                                                 " is registered already"));
  }
  if (regions_.size() == kMostRegions)
    return Invalid("the server keeps ", kMostRegions, " regions at most");
  regions_[place] = std::make_shared<SharedRegion>(spec, std::move(file));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<RegionSpec>> SharedMemory::List(
    const std::string& name, const Ticket& caller) const {
  std::vector<RegionSpec> specs;
  if (!CheckCaller(caller).ok()) return specs;
  const std::lock_guard lock(mutex_);
  for (const auto& [place, region] : regions_) {
    if (place.first == caller.owner && (name.empty() || place.second == name))
      specs.push_back(region->spec);
  }
  if (specs.empty() && !name.empty()) return NoSuchRegion(name);
  return specs;
}

void SharedMemory::Unregister(const std::string& name, const Ticket& caller,
                              std::function<void()> done) {
  if (!CheckCaller(caller).ok()) return done();
  // It outlives the lock, so `done` is never called under that.
  const std::shared_ptr<void> unregistering(
      nullptr, [done = std::move(done)](void*) { done(); });
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) {
    const auto& [place, region] = entry;
    const bool goes =
        place.first == caller.owner && (name.empty() || place.second == name);
    if (goes) region->unregistering = unregistering;
    return goes;
  });
}

absl::StatusOr<SharedWindow> SharedMemory::Open(const SharedPlace& place,
                                                const Ticket& caller) const {
  RETURN_IF_ERROR(CheckCaller(caller));
  if (!place.region || !place.byte_size)
    return Invalid(
        "give both `shared_memory_region` and `shared_memory_byte_size`");
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find({caller.owner, *place.region});
  if (found == regions_.end())
    return Invalid(NoSuchRegion(*place.region).message());
  const RegionSpec& spec = found->second->spec;
  if (!Holds(spec.byte_size, place.offset, *place.byte_size)) {
    return Invalid(*place.byte_size, " bytes at offset ", place.offset,
                   " reach past the ", spec.byte_size, " of region ",
                   Quoted(spec.name));
  }
  return SharedWindow{found->second, spec.offset + place.offset,
                      *place.byte_size};
}

absl::Status CheckClientsCannotReach(std::span<const std::string> paths) {
  namespace fs = std::filesystem;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::path real =
        fs::weakly_canonical(fs::absolute(path, error), error);
    if (path.empty() ||
        !fs::equivalent(IsFolder(real) ? real : real.parent_path(),
                        kObjectFolder, error))
      continue;
    return Invalid("clients could read and write ", path,
                   "; move it into a folder below ", kObjectFolder);
  }
  return absl::OkStatus();
}

}  // namespace inferry
