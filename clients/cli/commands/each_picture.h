// Sends many pictures to a server, several at a time.

#ifndef CLIENTS_CLI_COMMANDS_EACH_PICTURE_H_
#define CLIENTS_CLI_COMMANDS_EACH_PICTURE_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace inferry::cli {

// Enough for the server to fill batches while others are read and drawn.
inline constexpr size_t kPicturesInFlight = 16;

// Gives the text to print for the picture `index`, whose file holds `bytes`. It
// is called on several threads at once.
using PictureHandler = std::function<absl::StatusOr<std::string>(
    size_t index, const std::string& bytes)>;

// Prints each picture's text or error in the order of `paths`, over a progress
// bar. A bad picture costs only itself, and makes the result an error. A fault
// that every picture would meet (the handler's Unavailable, NotFound,
// FailedPrecondition or Unimplemented) ends the loop and is returned.
absl::Status ForEachPicture(std::span<const std::string> paths,
                            const PictureHandler& handler);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_EACH_PICTURE_H_
