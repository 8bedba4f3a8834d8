#include "server/protocol/inference.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/base/status.h"
#include "proto/convert/message_json.h"
#include "server/base/json_writer.h"
#include "server/base/text.h"
#include "server/protocol/answers.h"
#include "server/protocol/classification.h"
#include "server/protocol/errors.h"
#include "server/servables/sequencing.h"
#include "server/servables/text_ports.h"

namespace inferry {
namespace {

// The one size that `port` leaves open follows from the length of `raw`.
absl::StatusOr<WireValue> ShapeSoleInput(const WirePort& port, bool has_batch,
                                         std::string& raw) {
  Shape shape = port.shape;
  if (has_batch && !shape.empty()) shape.front() = 1;
  if (port.is_bytes) {
    Strings picture{.shape = Shape(shape.size(), 1)};
    picture.elements.push_back(std::move(raw));
    return picture;
  }
  if (std::ranges::count(shape, kOpenSize) > 1) {
    return Invalid("a raw body cannot give the dynamic dimensions of ",
                   ToString(shape));
  }
  if (const auto open = std::ranges::find(shape, kOpenSize);
      open != shape.end()) {
    *open = 1;
    ASSIGN_OR_RETURN(const int64_t others, CheckedElementCount(shape));
    *open = raw.size() / SizeOf(port.dtype) / std::max<int64_t>(others, 1);
  }
  return TakeFromRaw(port.dtype, std::move(shape), raw);
}

absl::Status NameSoleInput(const Signature& signature, InferRequest& request) {
  if (signature.inputs.size() != 1) {
    return Invalid("a raw body needs a model with one input, but this has ",
                   signature.inputs.size());
  }
  const WirePort& port = signature.inputs.front();
  ASSIGN_OR_RETURN(WireValue value,
                   Annotate(ShapeSoleInput(port, signature.max_batch_size > 0,
                                           *request.sole_input),
                            absl::StrCat("input ", Quoted(port.name))));
  request.inputs.push_back({port.name, std::move(value)});
  return absl::OkStatus();
}

absl::StatusOr<Inputs> Bind(const Signature& signature, bool is_ensemble,
                            InferRequest& request) {
  if (request.sole_input) RETURN_IF_ERROR(NameSoleInput(signature, request));
  std::set<absl::string_view> asked;
  for (const AskedOutput& output : request.outputs) {
    RETURN_IF_ERROR(signature.CheckOutput(output.name));
    if (!asked.insert(output.name).second)
      return Invalid("output ", Quoted(output.name), " is asked for twice");
  }
  ASSIGN_OR_RETURN(Inputs inputs,
                   signature.BindPorts(std::move(request.inputs)));
  if (inputs.texts) {
    RETURN_IF_ERROR(request.text_fault);
    inputs.texts->prompt_name = std::move(request.prompt_name);
    inputs.texts->refuses_long_texts = request.refuses_long_texts;
  } else if (is_ensemble && !inputs.pictures.empty() &&
             (request.prompt_name || request.refuses_long_texts)) {
    // An ensemble's strings may be texts, but its members get no parameters.
    return Invalid(
        "an ensemble cannot pass on `prompt_name`, `refuse_long_texts` or "
        "`truncate`");
  }
  return inputs;
}

absl::StatusOr<Answer<WireTensor>> Choose(const Servable& model,
                                          const Signature& signature,
                                          std::span<const AskedOutput> asked,
                                          std::span<const NamedTensor> made,
                                          bool may_lack_row_axis) {
  Answer<WireTensor> answer{model.name(), model.version()};
  const size_t count = asked.empty() ? signature.outputs.size() : asked.size();
  for (size_t i = 0; i < count; ++i) {
    const WirePort& port = asked.empty() ? signature.outputs[i]
                                         : *signature.FindOutput(asked[i].name);
    ASSIGN_OR_RETURN(Tensor tensor,
                     signature.FromModel(port, made, may_lack_row_axis));
    if (asked.empty() || asked[i].classes == 0) {
      answer.results.push_back({port.name, std::move(tensor)});
      continue;
    }
    ASSIGN_OR_RETURN(Strings best,
                     Annotate(TopClasses(tensor, signature.max_batch_size > 0,
                                         asked[i].classes, port.labels),
                              absl::StrCat("output ", Quoted(port.name))));
    answer.results.push_back({port.name, std::move(best)});
  }
  return answer;
}

// For a pipeline, which has no tensors to give: the JSON of each picture.
void InferDetections(const Servable& model, InferRequest& request,
                     Reply<WireTensor> reply) {
  absl::StatusOr<Inputs> inputs =
      CatchExceptions([&]() -> absl::StatusOr<Inputs> {
        if (!request.outputs.empty() && request.outputs.front().classes > 0)
          return Invalid("a pipeline's output has no `classification`");
        return Bind(model.signature(), /*is_ensemble=*/false, request);
      });
  model.Ask(
      DetectOptions(), std::move(inputs), request.common.ticket,
      [&model, reply = std::move(reply)](const absl::StatusOr<Results>& made) {
        if (!made.ok()) return reply(ToProtocolStatus(made.status()));
        reply(CatchExceptions([&]() -> absl::StatusOr<Answer<WireTensor>> {
          const auto& pictures = std::get<std::vector<Detections>>(*made);
          Strings lines = {{std::ssize(pictures), 1}};
          for (const Detections& found : pictures) {
            JsonWriter json;
            WriteMessage(ToProto(found), json);
            lines.elements.push_back(json.Take());
          }
          return Answer<WireTensor>{
              model.name(),
              model.version(),
              {{model.signature().outputs.front().name, std::move(lines)}}};
        }));
      });
}

void InferStep(Sequences& sequences, const ModelPtr& latest,
               InferRequest& request, Reply<WireTensor> reply) {
  sequences.Step(
      {latest, request.common.version, request.sequence, request.common.ticket},
      [&](const Servable& model) {
        return Bind(ShownView(model.signature()), /*is_ensemble=*/false,
                    request);
      },
      [asked = request.outputs, reply = std::move(reply)](
          const Servable& model, const absl::StatusOr<Results>& made) {
        if (!made.ok()) return reply(ToProtocolStatus(made.status()));
        const Signature& view = ShownView(model.signature());
        reply(CatchExceptions([&] {
          return Choose(model, view, asked,
                        std::get<std::vector<NamedTensor>>(*made),
                        view.output_ranks_vary && view.limits_batch);
        }));
      });
}

absl::Status Share(const WireValue& value, const SharedWindow& window) {
  if (const auto* const tensor = std::get_if<Tensor>(&value)) {
    return window.Write(
        {reinterpret_cast<const char*>(tensor->bytes()), tensor->byte_size()});
  }
  std::string raw;
  AppendRaw(value, raw);
  return window.Write(raw);
}

// `windows` are by the outputs' places. Unless all fit, none is written.
absl::Status ShareAll(std::span<const WireTensor> outputs,
                      const std::map<size_t, SharedWindow>& windows) {
  for (const auto& [place, window] : windows) {
    const auto& [name, value] = outputs[place];
    RETURN_IF_ERROR(
        Annotate(window.CheckRoom(RawSize(value)), "output " + Quoted(name)));
  }
  for (const auto& [place, window] : windows) {
    const auto& [name, value] = outputs[place];
    RETURN_IF_ERROR(Annotate(Share(value, window), "output " + Quoted(name)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<WireValue> Inference::ReadShared(WireType type, Shape shape,
                                                const SharedPlace& place,
                                                Ticket& ticket) const {
  ASSIGN_OR_RETURN(const SharedWindow window,
                   shared_memory_.Open(place, ticket));
  ASSIGN_OR_RETURN(const int64_t count, CountElements(type, shape));
  if (type && window.size != count * SizeOf(*type)) {
    return Invalid("shape ", ToString(shape), " takes ", count * SizeOf(*type),
                   " bytes, but `shared_memory_byte_size` is ", window.size);
  }
  ticket.request_bytes += window.size;
  if (ticket.request_bytes > max_request_bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("with its shared inputs, the request exceeds the ",
                     max_request_bytes_, " bytes of --max-request-size"));
  }
  ASSIGN_OR_RETURN(std::string raw, window.Read(ticket.memory));
  return TakeFromRaw(type, std::move(shape), raw);
}

Reply<WireTensor> Inference::AfterSharing(InferRequest& request,
                                          Reply<WireTensor> reply) const {
  std::map<size_t, SharedWindow> windows;
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    const AskedOutput& output = request.outputs[i];
    if (!output.place.IsSet()) continue;
    const auto window =
        shared_memory_.Open(output.place, *request.common.ticket);
    request.common.fault.Update(
        Annotate(window.status(), "output " + Quoted(output.name)));
    if (window.ok()) windows[i] = *window;
  }
  if (windows.empty()) return reply;
  return [held = std::make_shared<decltype(windows)>(std::move(windows)),
          reply = std::move(reply)](absl::StatusOr<Answer<WireTensor>> answer) {
    const absl::Status shared = CatchExceptions([&] {
      const auto own = std::exchange(*held, {});
      return answer.ok() ? ShareAll(answer->results, own) : absl::OkStatus();
    });
    if (!shared.ok()) answer = shared;
    reply(std::move(answer));
  };
}

void Inference::Infer(InferRequest request, Reply<WireTensor> reply) const {
  reply = AfterSharing(request, std::move(reply));
  if (!tasks_.loads_on_demand() || !request.common.fault.ok())
    return InferLoaded(std::move(request), std::move(reply));
  const auto waiting = std::make_shared<InferRequest>(std::move(request));
  tasks_.WhenLoaded(
      waiting->common.model, waiting->common.ticket,
      [this, waiting, reply = std::move(reply)](const absl::Status& status) {
        waiting->common.fault = status;
        InferLoaded(std::move(*waiting), reply);
      });
}

void Inference::InferLoaded(InferRequest request,
                            Reply<WireTensor> reply) const {
  const absl::StatusOr<ModelPtr> found =
      tasks_.Find(Task::kPredict, request.common, request.sequence);
  if (!found.ok()) return reply(ToProtocolStatus(found.status()));
  if (request.sequence.IsSet())
    return InferStep(tasks_.sequences(), *found, request, std::move(reply));
  const Servable& model = **found;
  if (!model.Offers(Task::kPredict).ok())
    return InferDetections(model, request, std::move(reply));
  const Signature& signature =
      ViewFor(model.signature(), request.inputs, &WireTensor::name);
  absl::StatusOr<Inputs> inputs = CatchExceptions(
      [&] { return Bind(signature, model.network() == nullptr, request); });
  const bool may_lack_row_axis =
      inputs.ok() && signature.MayLoseRowAxis(*inputs);
  PredictQuery query;
  for (const AskedOutput& output : request.outputs)
    query.outputs.push_back(output.name);
  model.Ask(std::move(query), std::move(inputs), request.common.ticket,
            [&model, &signature, asked = std::move(request.outputs),
             may_lack_row_axis,
             reply = std::move(reply)](const absl::StatusOr<Results>& made) {
              if (!made.ok()) return reply(ToProtocolStatus(made.status()));
              reply(CatchExceptions([&] {
                return Choose(model, signature, asked,
                              std::get<std::vector<NamedTensor>>(*made),
                              may_lack_row_axis);
              }));
            });
}

}  // namespace inferry
