// The steps of an ensemble and the tensors between them, checked against its
// members.

#ifndef SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_PLAN_H_
#define SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_PLAN_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servables/members.h"

namespace inferry {

struct StatedStep {
  std::string model;
  std::string version;  // Empty for the latest.
  // From the member's ports to the ensemble's tensors.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

// A plain value.
struct EnsemblePlan {
  static constexpr size_t kMostSteps = 1024;

  struct Link {
    std::string port;  // The member's.
    int tensor;
  };
  struct Step {
    // The ports of `member` that this step uses: those for texts, if it maps
    // one.
    const Signature& PortsOf(const Signature& member) const;

    std::string title;  // For messages: step 2 (model "resnet").
    std::string model;
    std::string version;
    std::vector<Link> inputs;
    std::vector<Link> outputs;
  };
  struct Wire {
    std::string name;
    int maker = -1;            // A step, or -1 for an input of the ensemble.
    std::vector<int> readers;  // A step for each link that reads it.
  };

  // Refuses a missing member, a cycle, a tensor that is not made or not used,
  // and types or shapes that conflict, each by name.
  static absl::StatusOr<EnsemblePlan> Make(const Signature& signature,
                                           std::span<const StatedStep> stated,
                                           const FindModel& find);

  // Each step's member, as it serves now.
  absl::StatusOr<std::vector<ModelPtr>> FindMembers(
      const FindModel& find) const;
  // The part of Make that a swapped member must pass again.
  absl::Status CheckFits(const Signature& signature,
                         std::span<const ModelPtr> members) const;

  // For each step, whether one of the tensors `wanted` depends on it.
  std::vector<bool> StepsFor(std::span<const int> wanted) const;

  std::vector<Step> steps;
  std::vector<Wire> tensors;  // The ensemble's inputs come first, in order.
  std::vector<int> outputs;   // The tensor of each of the ensemble's.
  size_t nesting = 1;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_PLAN_H_
