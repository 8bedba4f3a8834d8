#include "server/protocol/control.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "inference/grpc_service.pb.h"
#include "server/base/text.h"
#include "server/metrics/statistics.h"
#include "server/protocol/errors.h"
#include "server/protocol/wire_tensor.h"
#include "server/servables/signature.h"

namespace inferry {
namespace {

constexpr std::array kExtensions = {"classification",     "model_repository",
                                    "schedule_policy",    "model_configuration",
                                    "binary_tensor_data", "parameters",
                                    "statistics",         "sequence"};

void Describe(const WirePort& port,
              inference::ModelMetadataResponse::TensorMetadata& wire) {
  wire.set_name(port.name);
  wire.set_datatype(DatatypeName(port.type()));
  wire.mutable_shape()->Add(port.shape.begin(), port.shape.end());
}

void Write(const Statistics::Total& total, inference::StatisticDuration* wire) {
  wire->set_count(total.count);
  wire->set_ns(total.nanoseconds);
}

void WriteMemory(const MemoryReport& memory, inference::ModelStatistics& wire) {
  const auto add = [&](const char* type, int64_t id, size_t bytes) {
    inference::MemoryUsage& usage = *wire.add_memory_usage();
    usage.set_type(type);
    usage.set_id(id);
    usage.set_byte_size(bytes);
  };
  add("CPU", 0,
      memory.weight_bytes_on_host() + memory.plan_bytes + memory.arena_bytes);
  for (const auto& [context, bytes] : memory.device_weight_bytes) {
    int64_t id = 0;
    if (absl::SimpleAtoi(context.substr(context.find(':') + 1), &id))
      add("GPU", id, bytes);
  }
}

void WriteStatistics(const Servable& model, inference::ModelStatistics& wire) {
  const Statistics totals = model.statistics().Read();
  wire.set_name(model.name());
  wire.set_version(model.version());
  wire.set_last_inference(totals.last_inference_ms);
  wire.set_inference_count(totals.inference_count);
  wire.set_execution_count(totals.execution_count);
  inference::InferStatistics& stages = *wire.mutable_inference_stats();
  Write(totals.success, stages.mutable_success());
  Write(totals.fail, stages.mutable_fail());
  Write(totals.queue, stages.mutable_queue());
  Write(totals.compute_input, stages.mutable_compute_input());
  Write(totals.compute_infer, stages.mutable_compute_infer());
  Write(totals.compute_output, stages.mutable_compute_output());
  // perf_analyzer fails without these.
  Write({}, stages.mutable_cache_hit());
  Write({}, stages.mutable_cache_miss());
  for (const auto& [size, times] : totals.batches) {
    inference::InferBatchStatistics& batch = *wire.add_batch_stats();
    batch.set_batch_size(size);
    Write(times.compute_input, batch.mutable_compute_input());
    Write(times.compute_infer, batch.mutable_compute_infer());
    Write(times.compute_output, batch.mutable_compute_output());
  }
  WriteMemory(model.MeasureMemory(), wire);
}

const char* StateName(IndexEntry::State state) {
  if (state == IndexEntry::kReady) return "READY";
  return state == IndexEntry::kLoading ? "LOADING" : "UNAVAILABLE";
}

// The ready versions of `name`, or of all models if it is empty.
absl::StatusOr<std::vector<ModelPtr>> ReadyModels(const Repository& repository,
                                                  const std::string& name) {
  const absl::StatusOr<std::vector<IndexEntry>> index = repository.Index(name);
  RETURN_IF_ERROR(ToProtocolStatus(index.status()));
  std::vector<ModelPtr> models;
  for (const IndexEntry& entry : *index) {
    if (entry.model != nullptr) models.push_back(entry.model);
  }
  return models;
}

absl::StatusOr<inference::RepositoryIndexResponse> ListModels(
    const Repository& repository, bool only_ready) {
  ASSIGN_OR_RETURN(const std::vector<IndexEntry> index, repository.Index());
  inference::RepositoryIndexResponse response;
  for (const IndexEntry& entry : index) {
    if (only_ready && entry.state != IndexEntry::kReady) continue;
    inference::RepositoryIndexResponse::ModelIndex& wire =
        *response.add_models();
    wire.set_name(ValidUtf8(entry.name));
    wire.set_version(entry.version);
    wire.set_state(StateName(entry.state));
    wire.set_reason(ValidUtf8(entry.reason));
  }
  return response;
}

// Whether a request for the model would be answered after a load.
bool AwaitsDemand(const Repository& repository, const std::string& name) {
  if (!repository.loads_on_demand() || name.empty()) return false;
  const absl::StatusOr<std::vector<IndexEntry>> index = repository.Index(name);
  return index.ok() && std::ranges::all_of(*index, [](const IndexEntry& entry) {
           return entry.model == nullptr &&
                  (entry.loads_on_demand || entry.reason.empty());
         });
}

absl::Status CheckRepositoryName(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  return NotOffered("repositories by name", "`repository_name`");
}

absl::StatusOr<std::optional<std::string>> ConfigOf(
    const inference::RepositoryModelLoadRequest& request) {
  RETURN_IF_ERROR(CheckRepositoryName(request.repository_name()));
  std::optional<std::string> config;
  for (const auto& [name, value] : request.parameters()) {
    if (absl::StartsWith(name, "file:")) {
      return NotOffered("the upload of model files",
                        absl::StrCat("parameter ", Quoted(name)));
    }
  }
  for (const auto& [name, value] : request.parameters()) {
    if (name != "config") {
      return Invalid("unexpected parameter ", Quoted(name),
                     "; a load takes only `config`");
    }
    if (!value.has_string_param()) {
      return Invalid("`config` must be a string that holds JSON");
    }
    if (!value.string_param().empty()) config = value.string_param();
  }
  return config;
}

Repository::Done InProtocolCodes(Repository::Done done) {
  return [done = std::move(done)](const absl::Status& status) {
    done(ToProtocolStatus(status));
  };
}

}  // namespace

bool Control::IsReady() const {
  return options_.is_serving() && IsLive() &&
         (!options_.strict_readiness || repository_.AllReady());
}

absl::Status Control::CheckModelReady(const std::string& name,
                                      const std::string& version) const {
  // Clients ask this before they send the request that would load it.
  if (!AwaitsDemand(repository_, name)) {
    ASSIGN_OR_RETURN(const ModelPtr model, Find(name, version));
    RETURN_IF_ERROR(ToProtocolStatus(model->CheckMembers()));
  }
  if (options_.is_serving()) return absl::OkStatus();
  return absl::UnavailableError("the server is starting or shutting down");
}

inference::ServerMetadataResponse Control::ServerMetadata() const {
  inference::ServerMetadataResponse response;
  response.set_name(ValidUtf8(options_.server_name));
  response.set_version(options_.server_version);
  for (const char* name : kExtensions) response.add_extensions(name);
  if (options_.has_shared_memory)
    response.add_extensions("system_shared_memory");
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> Control::ModelMetadata(
    const std::string& name, const std::string& version) const {
  ASSIGN_OR_RETURN(const ModelPtr model, Find(name, version));
  std::vector<ModelPtr> versions = {model};
  if (version.empty()) {
    ASSIGN_OR_RETURN(versions, ReadyModels(repository_, model->name()));
  }
  inference::ModelMetadataResponse response;
  response.set_name(model->name());
  for (const ModelPtr& each : versions) response.add_versions(each->version());
  response.set_platform(model->config().platform());
  for (const WirePort& port : model->signature().inputs) {
    Describe(port, *response.add_inputs());
  }
  for (const WirePort& port : model->signature().outputs) {
    Describe(port, *response.add_outputs());
  }
  return response;
}

absl::StatusOr<inference::ModelConfig> Control::ModelConfig(
    const std::string& name, const std::string& version) const {
  ASSIGN_OR_RETURN(const ModelPtr model, Find(name, version));
  return model->config();
}

absl::StatusOr<inference::ModelStatisticsResponse> Control::ModelStatistics(
    const std::string& name, const std::string& version) const {
  std::vector<ModelPtr> models;
  if (!name.empty() && !AwaitsDemand(repository_, name)) {
    ASSIGN_OR_RETURN(models.emplace_back(), Find(name, version));
  }
  if (name.empty() || version.empty()) {
    ASSIGN_OR_RETURN(models, ReadyModels(repository_, name));
  }
  inference::ModelStatisticsResponse response;
  for (const ModelPtr& model : models) {
    WriteStatistics(*model, *response.add_model_stats());
  }
  return response;
}

void Control::Index(const inference::RepositoryIndexRequest& request,
                    Done<inference::RepositoryIndexResponse> done) const {
  const absl::Status named = CheckRepositoryName(request.repository_name());
  if (!named.ok()) return done(named);
  repository_.Rescan([this, only_ready = request.ready(),
                      done = std::move(done)](const absl::Status& status) {
    if (!status.ok()) return done(ToProtocolStatus(status));
    done(CatchExceptions([&] { return ListModels(repository_, only_ready); }));
  });
}

void Control::Load(const inference::RepositoryModelLoadRequest& request,
                   Repository::Done done) const {
  absl::StatusOr<std::optional<std::string>> config = ConfigOf(request);
  if (!config.ok()) return done(config.status());
  repository_.Load(request.model_name(), *std::move(config),
                   InProtocolCodes(std::move(done)));
}

void Control::Unload(const inference::RepositoryModelUnloadRequest& request,
                     Repository::Done done) const {
  const absl::Status named = CheckRepositoryName(request.repository_name());
  if (!named.ok()) return done(named);
  const auto dependents = request.parameters().find("unload_dependents");
  repository_.Unload(request.model_name(), InProtocolCodes(std::move(done)),
                     dependents != request.parameters().end() &&
                         dependents->second.bool_param());
}

absl::StatusOr<ModelPtr> Control::Find(const std::string& name,
                                       const std::string& version) const {
  absl::StatusOr<ModelPtr> model = repository_.Find(name, version);
  if (!model.ok()) return ToProtocolStatus(model.status());
  return model;
}

}  // namespace inferry
