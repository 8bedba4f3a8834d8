#include "server/repository/triton_config.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <system_error>

#include "absl/strings/str_replace.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "engine/runtime/contexts.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"
#include "inference/model_config.pb.h"
#include "server/base/text.h"
#include "server/repository/ensemble_config.h"

namespace inferry {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using inference::ModelConfig;
using inference::ModelInstanceGroup;

constexpr uint64_t kMaxConfigBytes = 1 << 20;

// Each would change what a request means.
constexpr std::array kRefusedFields = {"sequence_batching.iterative_sequence",
                                       "batch_input",
                                       "batch_output",
                                       "model_transaction_policy.decoupled",
                                       "model_repository_agents.agents",
                                       "input.allow_ragged_batch",
                                       "input.is_shape_tensor",
                                       "output.is_shape_tensor",
                                       "input.is_non_linear_format_io",
                                       "output.is_non_linear_format_io"};

constexpr std::array kUnusedFields = {"cc_model_filenames",
                                      "metric_tags",
                                      "optimization",
                                      "parameters",
                                      "model_operations",
                                      "response_cache",
                                      "runtime",
                                      "model_metrics",
                                      "dynamic_batching.preserve_ordering",
                                      "sequence_batching.direct",
                                      "sequence_batching.oldest",
                                      "instance_group.profile",
                                      "instance_group.rate_limiter",
                                      "instance_group.host_policy",
                                      "instance_group.secondary_devices"};

constexpr std::array kBackends = {"",       "onnxruntime",  "onnxruntime_onnx",
                                  "tflite", "armnn_tflite", "inferry"};

// "input" and "input.name", but nothing deeper.
void ListSetFields(const Message& message, const std::string& prefix,
                   std::set<std::string>& paths) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    paths.insert(prefix + field->name());
    if (!prefix.empty() || field->message_type() == nullptr) continue;
    const std::string inner = field->name() + ".";
    if (!field->is_repeated()) {
      ListSetFields(reflection.GetMessage(message, field), inner, paths);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      ListSetFields(reflection.GetRepeatedMessage(message, field, i), inner,
                    paths);
    }
  }
}

std::vector<std::string> SetAmong(const ModelConfig& config,
                                  std::span<const char* const> paths) {
  std::set<std::string> set;
  ListSetFields(config, "", set);
  std::vector<std::string> found;
  for (const char* path : paths) {
    if (set.contains(path)) found.emplace_back(path);
  }
  return found;
}

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    status.Update(Invalid("line ", line + 1, ": ", message));
  }

  absl::Status status;
};

absl::Status ParseText(absl::string_view bytes, ModelConfig& config) {
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  FirstError errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  if (parser.ParseFromString(text, &config)) return absl::OkStatus();
  errors.status.Update(Invalid("it does not parse"));
  return errors.status;
}

absl::Status CheckBatching(const ModelConfig& config) {
  if (config.max_batch_size() < 0) return Invalid("max_batch_size is negative");
  const inference::ModelDynamicBatching& batching = config.dynamic_batching();
  for (const int size : batching.preferred_batch_size()) {
    if (size < 1 ||
        (config.max_batch_size() > 0 && size > config.max_batch_size())) {
      return Invalid("preferred_batch_size ", size,
                     " is not from 1 to max_batch_size");
    }
  }
  const uint64_t levels = batching.priority_levels();
  const auto is_level = [&](uint64_t level) {
    return level >= 1 && level <= levels;
  };
  if (levels > 0 && !is_level(batching.default_priority_level())) {
    return Invalid("default_priority_level must be from 1 to ", levels);
  }
  for (const auto& [level, policy] : batching.priority_queue_policy()) {
    if (!is_level(level)) {
      return Invalid("priority_queue_policy has level ", level,
                     ", but priority_levels is ", levels);
    }
  }
  return absl::OkStatus();
}

absl::Status Check(const std::string& name, const ModelConfig& config) {
  if (!config.name().empty() && config.name() != name) {
    return Invalid("it names the model ", Quoted(config.name()),
                   ", but its folder is ", Quoted(name));
  }
  if (const auto refused = SetAmong(config, kRefusedFields); !refused.empty()) {
    return Unsupported(refused.front(), " is not supported");
  }
  if (IsEnsemble(config)) RETURN_IF_ERROR(CheckEnsemble(config));
  for (const std::string& backend : {config.backend(), config.platform()}) {
    if (std::ranges::count(kBackends, backend) > 0 ||
        (IsEnsemble(config) && backend == "ensemble"))
      continue;
    return Unsupported("the back end ", Quoted(backend),
                       " is not supported; export the model to ONNX");
  }
  // Text format takes any bytes, which clients could then not be sent.
  if (!ModelConfig().ParseFromString(config.SerializeAsString())) {
    return Invalid("it has text that is not UTF-8");
  }
  return CheckBatching(config);
}

PriorityPolicy PriorityPolicyOf(const inference::ModelQueuePolicy& policy) {
  return {policy.default_timeout_microseconds(),
          policy.allow_timeout_override(),
          policy.timeout_action() == inference::ModelQueuePolicy::DELAY,
          policy.max_queue_size()};
}

std::vector<std::string> GpusOf(const ModelInstanceGroup& group) {
  std::vector<std::string> names;
  for (const int index : group.gpus())
    names.push_back(absl::StrCat("gpu:", index));
  if (!names.empty()) return names;
  for (const DeviceListing& device : ListDevices()) {
    if (!device.alias.empty()) names.push_back(device.alias);
  }
  // Opening this one says why there is none.
  if (names.empty()) names.emplace_back("gpu:0");
  return names;
}

// A link that leads nowhere counts, so that reading it fails.
bool IsThere(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(
      std::filesystem::symlink_status(path, ignored));
}

absl::StatusOr<std::string> ConfigPathIn(const std::filesystem::path& folder,
                                         const std::string& config_name) {
  const std::string named = "configs/" + config_name + ".pbtxt";
  if (folder.empty() || config_name.empty() || !IsThere(folder / named))
    return (folder / kTritonConfigName).string();
  return PathInside(folder, named);
}

}  // namespace

absl::StatusOr<ConfigPtr> ReadTritonConfig(
    const std::string& name, const std::string& folder,
    const std::optional<std::string>& json, const std::string& config_name) {
  auto config = std::make_shared<ModelConfig>();
  ASSIGN_OR_RETURN(std::string source, ConfigPathIn(folder, config_name));
  if (json) {
    source = "the request's config";
    if (json->size() > kMaxConfigBytes)
      return Invalid(source, " is over 1 MiB");
    const auto parsed =
        google::protobuf::util::JsonStringToMessage(*json, config.get());
    if (!parsed.ok())
      return Invalid(source, ": ", std::string(parsed.message()));
  } else if (!folder.empty() && IsThere(source)) {
    ASSIGN_OR_RETURN(std::string text,
                     ReadConfinedFile(source, kMaxConfigBytes));
    // With a lone CR for a line's end, a comment would swallow the whole file.
    absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
    RETURN_IF_ERROR(Annotate(ParseText(text, *config), source));
  }
  RETURN_IF_ERROR(Annotate(Check(name, *config), source));
  return config;
}

std::vector<std::string> UnusedFields(const ModelConfig& config) {
  return SetAmong(config, kUnusedFields);
}

std::vector<std::string> ContextsOf(const ModelConfig& config,
                                    const std::string& default_context) {
  std::vector<std::string> names;
  for (const ModelInstanceGroup& group : config.instance_group()) {
    if (group.passive()) continue;
    if (group.kind() == ModelInstanceGroup::KIND_GPU) {
      const std::vector<std::string> gpus = GpusOf(group);
      names.insert(names.end(), gpus.begin(), gpus.end());
    } else {
      names.push_back(group.kind() == ModelInstanceGroup::KIND_CPU
                          ? "cpu"
                          : default_context);
    }
  }
  return names;
}

QueuePolicy QueuePolicyOf(const ModelConfig& config) {
  QueuePolicy policy = {.max_rows = config.max_batch_size()};
  int64_t instances = 0;
  bool has_count = false;
  for (const ModelInstanceGroup& group : config.instance_group()) {
    if (group.passive()) continue;
    const bool is_gpu = group.kind() == ModelInstanceGroup::KIND_GPU;
    has_count |= group.count() > 0;
    instances +=
        std::max(group.count(), 1) * (is_gpu ? std::ssize(GpusOf(group)) : 1);
  }
  if (has_count)
    policy.max_running_batches = std::min<int64_t>(instances, INT32_MAX);
  if (!config.has_dynamic_batching()) return policy;

  const inference::ModelDynamicBatching& batching = config.dynamic_batching();
  policy.preferred_rows.insert(batching.preferred_batch_size().begin(),
                               batching.preferred_batch_size().end());
  policy.max_delay = Microseconds(batching.max_queue_delay_microseconds());
  policy.priorities = batching.priority_levels();
  policy.default_priority = batching.default_priority_level();
  policy.default_policy = PriorityPolicyOf(batching.default_queue_policy());
  for (const auto& [level, own] : batching.priority_queue_policy()) {
    policy.policy_by_priority[level] = PriorityPolicyOf(own);
  }
  return policy;
}

}  // namespace inferry
