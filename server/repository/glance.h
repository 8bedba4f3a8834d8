// Cheap looks at models' files, which say only whether a closer one is needed.
// They ask the file system each time, since a network's mount tells of no
// changes.

#ifndef SERVER_REPOSITORY_GLANCE_H_
#define SERVER_REPOSITORY_GLANCE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "server/repository/model_layout.h"

namespace inferry {

struct Glance {
  // It changes whenever ReadLayout's does, and at times besides.
  Fingerprint fingerprint = 0;
  uint64_t bytes = 0;  // Of the model's files.
};

// For one pass over many models. Thread-compatible.
class Glances {
 public:
  Glance At(const std::string& path);

 private:
  // Models that are files share one look at their folder.
  struct Neighbours {
    std::map<std::string, Glance> files;
    Fingerprint shared = 0;
  };

  const Neighbours& NeighboursIn(const std::string& folder);

  std::map<std::string, Neighbours> folders_;
};

// Of the names directly inside `folders`. Thread-safe.
Fingerprint GlanceAtNames(const std::vector<std::string>& folders);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_GLANCE_H_
