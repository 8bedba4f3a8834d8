// The files that one load of a model has read, or has yet to read weights from.
//
//   ModelSources sources;
//   {
//     const ModelSources::Recording recording(sources);
//     model = LoadModel(path);  // Its large tensors are deferred.
//   }
//   Network::Create(std::move(model->graph), context, {.sources = &sources});
//
// Thread-compatible.

#ifndef ENGINE_WEIGHTS_MODEL_SOURCES_H_
#define ENGINE_WEIGHTS_MODEL_SOURCES_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/digest.h"
#include "engine/base/file.h"
#include "engine/weights/load_threads.h"
#include "engine/weights/source_file.h"

namespace inferry {

class ModelSources {
 public:
  // While it lives, what the calling thread reads goes into `sources`.
  class Recording final : ReadObserver {
   public:
    explicit Recording(ModelSources& sources);
    ~Recording();

    // Null if the calling thread has none.
    static ModelSources* Current();

   private:
    void OnRead(const std::string& path, absl::string_view bytes) override;

    ModelSources& sources_;
    ModelSources* const outer_;
  };

  // Returns the file's number.
  size_t Add(std::shared_ptr<const SourceFile> file);
  const std::shared_ptr<DeferredSet>& deferred() const { return deferred_; }

  // Of their contents, and not of their paths. Each call reads the SourceFiles
  // again.
  absl::StatusOr<Digest> DigestContents(const LoadThreads& threads) const;
  // Whether every user of the machine may read them all.
  bool ArePublic() const;

 private:
  std::vector<std::string> paths_;
  std::vector<Digest> read_whole_;
  std::vector<std::shared_ptr<const SourceFile>> files_;
  std::shared_ptr<DeferredSet> deferred_ = std::make_shared<DeferredSet>();
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_MODEL_SOURCES_H_
