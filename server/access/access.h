// Whom a call is for.

#ifndef SERVER_ACCESS_ACCESS_H_
#define SERVER_ACCESS_ACCESS_H_

#include <cstdint>

namespace inferry {

enum class Access : uint8_t {
  kProbe,  // Anyone, under any load.
  kPage,   // Anyone: the console's files and /openapi.json, with no data.
  kUser,
  kAdmin,  // Loading and unloading.
};

inline bool IsForAnyone(Access access) {
  return access == Access::kProbe || access == Access::kPage;
}

}  // namespace inferry

#endif  // SERVER_ACCESS_ACCESS_H_
