// Where the models are, and when they load. Plain values.

#ifndef SERVER_REPOSITORY_REPOSITORY_OPTIONS_H_
#define SERVER_REPOSITORY_REPOSITORY_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "server/base/clock.h"

namespace inferry {

enum class ControlMode : uint8_t {
  kNone,      // Every model loads at the start, and stays.
  kPoll,      // The models follow their files.
  kExplicit,  // They load and unload on request.
  kOnDemand,  // Each loads at its first request, and goes when room is short.
};

struct RepositoryOptions {
  bool loads_on_request() const {
    return mode == ControlMode::kExplicit || mode == ControlMode::kOnDemand;
  }
  bool follows_files() const {
    return mode == ControlMode::kPoll || mode == ControlMode::kOnDemand;
  }

  std::vector<std::string> paths;  // Each is one model, on disk or on the hub.
  std::vector<std::string> folders;  // Each holds models.
  ControlMode mode = ControlMode::kNone;
  // For kExplicit and kOnDemand: what loads at the start besides `paths`. "*"
  // is all.
  std::vector<std::string> startup_models;
  Clock::duration poll_interval = std::chrono::seconds(15);
  // If set, a model's configs/NAME.pbtxt stands in for its config.pbtxt.
  std::string config_name;
  // Whether Start fails if any model does.
  bool exit_on_error = false;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_REPOSITORY_OPTIONS_H_
