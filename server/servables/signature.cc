#include "server/servables/signature.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/tensor/data_desc.h"
#include "server/base/text.h"
#include "server/servables/repeat_row.h"
#include "server/servables/row_axis.h"
#include "server/servables/text_batches.h"
#include "server/servables/text_ports.h"

namespace inferry {
namespace {

const WirePort* Named(const std::vector<WirePort>& ports,
                      const std::string& name) {
  const auto found = std::ranges::find(ports, name, &WirePort::name);
  return found == ports.end() ? nullptr : &*found;
}

// `tensor`, which fits `from`, in the shape `to`. Their open sizes pair up.
Tensor Refitted(const Tensor& tensor, const Shape& from, Shape to) {
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kOpenSize) continue;
    open = std::find(open, to.end(), kOpenSize);
    *open = tensor.shape()[axis];
  }
  return tensor.Reshaped(std::move(to));
}

Shape WithUnitAxis(Shape shape) {
  shape.push_back(1);
  return shape;
}

Shape ModelView(const WirePort& port, bool has_batch) {
  Shape shape = *port.reshape;
  if (has_batch) shape.insert(shape.begin(), kOpenSize);
  return shape;
}

absl::Status UnknownPort(const char* kind, const std::string& name,
                         const std::vector<WirePort>& ports) {
  const auto quote = [](std::string* out, const WirePort& port) {
    out->append(Quoted(port.name));
  };
  return Invalid("unexpected ", kind, " ", Quoted(name), "; the model has ",
                 absl::StrJoin(ports, ", ", quote));
}

absl::Status CheckEqualBatches(const std::vector<WireTensor>& inputs) {
  const auto rows = [](const WireTensor& input) {
    const Shape& shape = ShapeOf(input.value);
    return shape.empty() ? 1 : shape.front();
  };
  for (const WireTensor& input : inputs) {
    if (rows(input) == rows(inputs.front())) continue;
    return Invalid("input ", Quoted(input.name), " has a batch of ",
                   rows(input), ", but ", Quoted(inputs.front().name), " has ",
                   rows(inputs.front()));
  }
  return absl::OkStatus();
}

// How many rows `input` must have beside the tensors that are `placed`: theirs,
// if a config promises rows or its first size has the same name.
int64_t RowsBeside(const Signature& signature, const DataDesc& input,
                   std::span<const std::optional<Tensor>> placed) {
  const auto first_name = [](const DataDesc& desc) {
    return desc.size_names.empty() ? "" : desc.size_names.front();
  };
  int64_t rows = 1;
  for (size_t i = 0; i < placed.size(); ++i) {
    const std::optional<Tensor>& other = placed[i];
    const std::string name = first_name(signature.model_inputs[i]);
    if (other && other->rank() > 0 && other->size() > 0 &&
        (signature.limits_batch ||
         (!name.empty() && name == first_name(input))))
      rows = std::max(rows, other->shape().front());
  }
  return rows;
}

// A tensor at the place of each input that `wanted` picks, and none elsewhere.
absl::StatusOr<std::vector<std::optional<Tensor>>> Place(
    const Signature& signature, absl::FunctionRef<bool(int)> wanted,
    std::vector<NamedTensor> given) {
  const std::vector<DataDesc>& inputs = signature.model_inputs;
  std::vector<int> places;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (wanted(i)) places.push_back(i);
  }
  const auto refuse = [&](const auto&... fault) {
    const std::string list =
        absl::StrJoin(places, ", ", [&](std::string* out, int i) {
          absl::StrAppend(out, Quoted(inputs[i].name), " as ",
                          TypeString(inputs[i]));
        });
    return Invalid(fault..., "; this request takes ",
                   list.empty() ? "no tensors" : list);
  };

  std::vector<std::optional<Tensor>> placed(inputs.size());
  for (NamedTensor& named : given) {
    const bool implied = named.name.empty() && places.size() == 1;
    const auto place = std::ranges::find_if(
        places, [&](int i) { return implied || inputs[i].name == named.name; });
    if (place == places.end()) {
      return named.name.empty()
                 ? refuse("a tensor has no name")
                 : refuse("unexpected input ", Quoted(named.name));
    }
    if (placed[*place]) {
      return refuse("input ", Quoted(inputs[*place].name), " is given twice");
    }
    placed[*place] = std::move(named.tensor);
  }
  for (const int i : places) {
    if (placed[i]) continue;
    const auto optional = signature.optional_inputs.find(inputs[i].name);
    if (optional == signature.optional_inputs.end())
      return refuse("input ", Quoted(inputs[i].name), " is missing");
    if (const std::optional<Tensor>& value = optional->second) {
      const int64_t rows = RowsBeside(signature, inputs[i], placed);
      RETURN_IF_ERROR(signature.CheckBatchSize(rows));
      ASSIGN_OR_RETURN(placed[i], RepeatRow(*value, rows));
    }
  }
  return placed;
}

absl::Status CheckPictures(const Signature& signature, const WirePort& port,
                           const Strings& pictures) {
  const auto refuse = [&](const auto&... fault) {
    return Invalid("input ", Quoted(port.name), fault...);
  };
  if (!signature.picture_refusal.ok()) {
    return refuse(" is BYTES, which are read as pictures: ",
                  signature.picture_refusal.message());
  }
  if (!port.is_bytes && !signature.TakesPictures(port)) {
    return refuse(" is BYTES, but only ",
                  Quoted(signature.model_inputs[signature.picture_input].name),
                  " takes pictures");
  }
  if (pictures.elements.empty()) return refuse(" holds no picture");
  return signature.CheckBatchSize(std::ssize(pictures.elements));
}

}  // namespace

const WirePort* Signature::FindInput(const std::string& name) const {
  return Named(inputs, name);
}

const WirePort* Signature::FindOutput(const std::string& name) const {
  return Named(outputs, name);
}

absl::Status Signature::CheckInput(const std::string& name) const {
  return FindInput(name) != nullptr ? absl::OkStatus()
                                    : UnknownPort("input", name, inputs);
}

absl::Status Signature::CheckOutput(const std::string& name) const {
  return FindOutput(name) != nullptr ? absl::OkStatus()
                                     : UnknownPort("output", name, outputs);
}

bool Signature::TakesPictures(const WirePort& input) const {
  return picture_refusal.ok() && !has_text_ports &&
         model_inputs[picture_input].name == input.name;
}

absl::StatusOr<Inputs> Signature::Bind(
    Task task, std::vector<NamedTensor> tensors,
    std::vector<std::string> pictures) const {
  RETURN_IF_ERROR(refusal);
  const bool is_by_place =
      takes_inputs_by_place && tensors.size() == model_inputs.size() &&
      std::ranges::all_of(tensors, [](const NamedTensor& tensor) {
        return tensor.name.empty();
      });
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::string& name = tensors[i].name;
    if (is_by_place) name = model_inputs[i].name;
    if (const auto alias = aliases.find(name); alias != aliases.end())
      name = alias->second;
  }
  if (task == Task::kDetect && pictures.empty() == tensors.empty())
    return Invalid("send either `images` or `inputs`");

  Inputs bound;
  if (pictures.empty() && task != Task::kClassify && task != Task::kEmbed) {
    const auto wanted = [&](int i) {
      return task == Task::kPredict || i == picture_input;
    };
    ASSIGN_OR_RETURN(bound.tensors, Place(*this, wanted, std::move(tensors)));
    return bound;
  }
  if (pictures.empty() && text_refusal.ok()) return BindTexts({});
  RETURN_IF_ERROR(picture_refusal);
  if (pictures.empty())
    return Invalid("`images` is empty; send the files of some pictures");
  RETURN_IF_ERROR(CheckPictureCount(pictures.size()));
  std::vector<bool> is_wanted;
  for (size_t i = 0; i < model_inputs.size(); ++i) {
    const std::string& name = model_inputs[i].name;
    is_wanted.push_back(
        !filled_by_picture[i] ||
        (optional_inputs.contains(name) &&
         std::ranges::count(tensors, name, &NamedTensor::name) > 0));
  }
  const auto not_filled = [&](int i) -> bool { return is_wanted[i]; };
  ASSIGN_OR_RETURN(bound.tensors,
                   Annotate(Place(*this, not_filled, std::move(tensors)),
                            "beside `images`"));
  bound.pictures = std::move(pictures);
  return bound;
}

absl::StatusOr<Inputs> Signature::BindPorts(
    std::vector<WireTensor> given) const {
  if (has_text_ports) {
    ASSIGN_OR_RETURN(TextBatch texts, ReadTextPorts(*this, std::move(given)));
    return BindTexts(std::move(texts));
  }
  std::vector<NamedTensor> tensors;
  std::vector<std::string> pictures;
  std::map<std::string, std::vector<std::string>> more_strings;
  for (WireTensor& input : given) {
    const WirePort* const port = FindInput(input.name);
    if (port == nullptr) return CheckInput(input.name);
    if (auto* const strings = std::get_if<Strings>(&input.value)) {
      RETURN_IF_ERROR(CheckPictures(*this, *port, *strings));
      auto& place = TakesPictures(*port) ? pictures : more_strings[input.name];
      if (!place.empty())
        return Invalid("input ", Quoted(input.name), " is given twice");
      place = std::move(strings->elements);
      continue;
    }
    const Tensor& tensor = std::get<Tensor>(input.value);
    if (port->type() != tensor.dtype()) {
      return Invalid("input ", Quoted(input.name), " is ",
                     DatatypeName(tensor.dtype()), ", but the model takes ",
                     DatatypeName(port->type()));
    }
    ASSIGN_OR_RETURN(Tensor fitted, ToModel(*port, tensor));
    tensors.push_back({input.name, std::move(fitted)});
  }
  if (limits_batch) RETURN_IF_ERROR(CheckEqualBatches(given));
  ASSIGN_OR_RETURN(Inputs bound, Bind(Task::kPredict, std::move(tensors),
                                      std::move(pictures)));
  bound.more_strings = std::move(more_strings);
  return bound;
}

absl::StatusOr<Inputs> Signature::BindTexts(TextBatch texts) const {
  RETURN_IF_ERROR(refusal);
  RETURN_IF_ERROR(text_refusal);
  if (texts.items.empty()) return Invalid("`", texts.field, "` ", kHasNoText);
  RETURN_IF_ERROR(CheckTextCount(texts.items.size()));
  return Inputs{.texts = std::move(texts)};
}

absl::StatusOr<std::vector<Tensor>> Signature::InModelOrder(
    std::vector<NamedTensor> tensors) const {
  ASSIGN_OR_RETURN(const auto placed,
                   Place(*this, [](int) { return true; }, std::move(tensors)));
  std::vector<Tensor> all;
  all.reserve(placed.size());
  for (const auto& tensor : placed) all.push_back(tensor.value_or(Tensor()));
  return all;
}

absl::Status Signature::CheckPictureCount(size_t count) const {
  if (count <= picture_limits.pictures) return absl::OkStatus();
  return Invalid("a request may hold ", picture_limits.pictures,
                 " pictures, not ", count);
}

absl::Status Signature::CheckBatchSize(int64_t rows) const {
  if (!limits_batch || (rows >= 1 && rows <= max_batch_size))
    return absl::OkStatus();
  return Invalid("the batch size is ", rows,
                 ", but max_batch_size allows 1 to ", max_batch_size);
}

absl::StatusOr<Tensor> Signature::ToModel(const WirePort& input,
                                          const Tensor& given) const {
  const auto check_rows = [&](int64_t rows) {
    const absl::Status status = CheckBatchSize(rows);
    return status.ok() ? status
                       : Annotate(status, "input " + Quoted(input.name));
  };
  const Shape scalar = max_batch_size > 0 ? Shape{kOpenSize} : Shape{};
  if (input.is_scalar && (Fits(given.shape(), scalar) ||
                          Fits(given.shape(), WithUnitAxis(scalar)))) {
    if (scalar.empty()) return given.Reshaped({});
    RETURN_IF_ERROR(check_rows(given.size()));
    return given.Reshaped({given.size()});
  }
  if (limits_shapes && !Fits(given.shape(), input.shape)) {
    return Invalid("input ", Quoted(input.name), " has shape ",
                   ToString(given.shape()), ", but the model's config expects ",
                   ToString(input.shape));
  }
  if (given.rank() > 0) RETURN_IF_ERROR(check_rows(given.shape()[0]));
  if (!input.reshape) return given;
  return Refitted(given, input.shape, ModelView(input, max_batch_size > 0));
}

bool Signature::MayLoseRowAxis(const Inputs& bound) const {
  if (!output_ranks_vary || !limits_batch) return false;
  if (!bound.pictures.empty()) return bound.pictures.size() == 1;
  return std::ranges::all_of(bound.tensors, [](const auto& input) {
    return input->rank() == 0 || input->shape().front() == 1;
  });
}

absl::StatusOr<Tensor> Signature::FromModel(const WirePort& output,
                                            std::span<const NamedTensor> all,
                                            bool may_lack_row_axis) const {
  const auto found = std::ranges::find(all, output.name, &NamedTensor::name);
  if (found == all.end()) {
    return absl::InternalError(
        absl::StrCat("the model gave no output ", Quoted(output.name)));
  }
  Tensor made = may_lack_row_axis ? WithRowAxis(found->tensor) : found->tensor;
  if (output.is_scalar && made.rank() + 1 == std::ssize(output.shape))
    return made.Reshaped(WithUnitAxis(made.shape()));
  if (!output.reshape) return made;
  const Shape view = ModelView(output, max_batch_size > 0);
  if (!Fits(made.shape(), view)) {
    return Invalid("output ", Quoted(output.name), " came out as ",
                   ToString(made.shape()),
                   ", but the config's reshape expects ", ToString(view));
  }
  return Refitted(made, view, output.shape);
}

}  // namespace inferry
