// The preprocessor of encoded pictures. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_PICTURE_SOURCE_H_
#define SERVER_SERVABLES_NETWORK_PICTURE_SOURCE_H_

#include "absl/status/statusor.h"
#include "server/servables/network/preprocessors.h"

namespace inferry {

// A row for each picture, which is decoded when its batch runs. Takes the data
// of `inputs`, and reads only the pictures' headers.
absl::StatusOr<Rows> RowsOfPictures(const NetworkCall& call, Inputs& inputs);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_PICTURE_SOURCE_H_
