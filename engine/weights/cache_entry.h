// One network in the cache: its packed weights, and notes on what its first
// load found out. docs/server.md has the rules. Thread-compatible.

#ifndef ENGINE_WEIGHTS_CACHE_ENTRY_H_
#define ENGINE_WEIGHTS_CACHE_ENTRY_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/memory_scope.h"
#include "engine/weights/cache_folder.h"
#include "engine/weights/entry_index.h"
#include "engine/weights/model_sources.h"
#include "engine/weights/packed_block.h"

namespace inferry {

// A fault of the cache's own fails nothing here: it becomes the problem().
class CacheEntry {
 public:
  // Maps and checks the entry for `sources` and `settings`, if there is one.
  // Those two must cover all but the build that decides the network. It fails
  // if they cannot be read, or if the ledger has no room. `sources` must
  // outlive it.
  static absl::StatusOr<std::unique_ptr<CacheEntry>> Open(
      const CacheFolder& folder, const ModelSources& sources,
      const std::string& settings, const LoadThreads& threads);

  // Whether all that was asked for came from an earlier load.
  bool is_reused() const { return is_reused_; }
  // Why the entry that was there is not used. OK if there was none.
  const absl::Status& rejection() const { return rejection_; }
  // Why no new one could be written.
  const absl::Status& problem() const { return problem_; }

  // Empty unless it has that block.
  std::optional<PackedBlock> Find(const Digest& name) const;
  // Gives each job's block its data, where that has none: from the entry if it
  // has them all, and else from a new one. False if none can be written.
  absl::StatusOr<bool> Provide(std::span<const PackingJob> jobs,
                               const LoadThreads& threads);

  // Null unless it has that note. Ask after Provide.
  const std::string* FindNote(const std::string& name) const;
  void AddNote(const std::string& name, std::string text) {
    index_.notes[name] = std::move(text);
  }

  // Lets later loads find a new entry. Aborted if the sources have changed
  // meanwhile.
  absl::Status Publish(const LoadThreads& threads);

 private:
  CacheEntry(CacheFolder folder, const ModelSources& sources)
      : folder_(std::move(folder)), sources_(sources) {}

  absl::Status TryExisting(const LoadThreads& threads);
  // These two need index_.
  absl::Status Map(int file, Reservation reservation);
  absl::Status CheckBlocks(const LoadThreads& threads) const;
  void Forget();

  const CacheFolder folder_;
  const ModelSources& sources_;
  Digest contents_;
  Digest key_;
  bool is_reused_ = false;
  absl::Status rejection_;
  absl::Status problem_;
  EntryIndex index_;
  std::map<Digest, PackedBlock> blocks_;
  std::unique_ptr<CacheFolder::Draft> draft_;
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_CACHE_ENTRY_H_
