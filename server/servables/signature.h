// The one contract for a model's inputs and outputs. Inferry's own API sees
// them as the model does. The Open Inference Protocol and ensembles see ports:
// the same tensors through the dims, reshape and max_batch_size of a config.

#ifndef SERVER_SERVABLES_SIGNATURE_H_
#define SERVER_SERVABLES_SIGNATURE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/specs.h"
#include "engine/tensor/data_desc.h"
#include "engine/tensor/shape_pattern.h"
#include "server/servables/query.h"
#include "server/servables/wire_value.h"

namespace inferry {

struct Sequencing;

struct WirePort {
  WireType type() const { return is_bytes ? WireType() : dtype; }

  std::string name;
  DType dtype = DType::kF32;
  // An input of BYTES: encoded pictures, or texts.
  bool is_bytes = false;
  Shape shape;  // -1 for any size. With the batch axis, if the model has one.
  // The model's own view, without the batch axis, where that is another.
  std::optional<Shape> reshape;
  // The model holds one number, or one for each row. Triton's configs cannot
  // say that, and give it an axis of size 1. A request may have it or not.
  bool is_scalar = false;
  std::vector<std::string> labels;  // An output's. Valid UTF-8; may be empty.
};

// A plain value; its methods are thread-safe. Its text is valid UTF-8.
struct Signature {
  // Null if there is none of that name.
  const WirePort* FindInput(const std::string& name) const;
  const WirePort* FindOutput(const std::string& name) const;
  // InvalidArgument, listing them all, unless there is one of that name.
  absl::Status CheckInput(const std::string& name) const;
  absl::Status CheckOutput(const std::string& name) const;
  // Whether `input` may be given encoded pictures.
  bool TakesPictures(const WirePort& input) const;

  // These check what a request gives, and place it: names, counts and all that
  // a config states. What only a network knows, the network checks. A tensor
  // needs no name if only one is wanted.
  absl::StatusOr<Inputs> Bind(Task task, std::vector<NamedTensor> tensors,
                              std::vector<std::string> pictures) const;
  absl::StatusOr<Inputs> BindPorts(std::vector<WireTensor> given) const;
  absl::StatusOr<Inputs> BindTexts(TextBatch texts) const;

  // A network's inputs, with its defaults for those that are left out.
  absl::StatusOr<std::vector<Tensor>> InModelOrder(
      std::vector<NamedTensor> tensors) const;

  // InvalidArgument past max_batch_size, where a config states one.
  absl::Status CheckBatchSize(int64_t rows) const;
  absl::Status CheckPictureCount(size_t count) const;
  // Checks a tensor against its port, and gives it the model's shape.
  absl::StatusOr<Tensor> ToModel(const WirePort& input,
                                 const Tensor& given) const;

  // Whether the outputs for `bound` may lack the batch axis of their ports.
  bool MayLoseRowAxis(const Inputs& bound) const;
  // What `output` shows of the model's results.
  absl::StatusOr<Tensor> FromModel(const WirePort& output,
                                   std::span<const NamedTensor> all,
                                   bool may_lack_row_axis) const;

  // The model's view, in its order.
  std::vector<DataDesc> model_inputs;
  std::vector<DataDesc> model_outputs;
  // Of those that are quantized.
  LevelScales input_scales;
  LevelScales output_scales;
  // From other names by which requests may call inputs, to their own.
  std::map<std::string, std::string> aliases;
  // The inputs that a request may leave out, with their defaults. An ensemble
  // has none: its members' own apply.
  std::map<std::string, std::optional<Tensor>> optional_inputs;
  // Whether a tensor for each input needs no names.
  bool takes_inputs_by_place = false;
  // Whether the ranks above are only the likeliest.
  bool input_ranks_vary = false;
  bool output_ranks_vary = false;
  // Why it answers no request, or none with pictures or with texts.
  absl::Status refusal;
  absl::Status picture_refusal;
  absl::Status text_refusal =
      absl::FailedPreconditionError("it takes no texts");
  int picture_input = -1;
  std::vector<bool> filled_by_picture;  // For each input.
  PictureLimits picture_limits;

  // The ports' view.
  // Above 0 if the first axis of every tensor is a batch axis.
  int64_t max_batch_size = 0;
  bool limits_batch = false;  // Whether a config states it.
  bool limits_shapes = false;
  std::vector<WirePort> inputs;
  std::vector<WirePort> outputs;  // May be fewer than the model's.
  // Whether the ports are those of text_ports.h. If a text model's are its
  // tensors, it has a second view with those.
  bool has_text_ports = false;
  std::shared_ptr<const Signature> text_view;

  // Set if it answers only the steps of sequences. `refusal` then says so.
  std::shared_ptr<const Sequencing> sequencing;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_SIGNATURE_H_
