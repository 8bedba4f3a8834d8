// Recurrent layers.

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/quantization.h"
#include "engine/graph/recurrent.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

struct ActivationForm {
  const char* name;  // In lower case.
  int parameters;
  double alpha;
  double beta;
  Value (*apply)(Builder&, Value, double, double);
};

template <UnaryKind kKind>
Value Plain(Builder& b, Value x, double alpha, double beta) {
  return b.Apply(kKind, x, alpha, beta);
}

Value Affine(Builder& b, Value x, double alpha, double beta) {
  return Shifted(b, Scaled(b, x, alpha), beta);
}

Value ScaledTanh(Builder& b, Value x, double alpha, double beta) {
  return Scaled(b, b.Apply(UnaryKind::kTanh, Scaled(b, x, beta)), alpha);
}

Value Softsign(Builder& b, Value x, double /*alpha*/, double /*beta*/) {
  return b.Div(x, Shifted(b, b.Apply(UnaryKind::kAbs, x), 1));
}

Value Thresholded(Builder& b, Value x, double alpha, double /*beta*/) {
  return b.Select(Less(b, b.ScalarLike(x, alpha), x), x, b.ScalarLike(x, 0));
}

constexpr auto kActivations = std::to_array<ActivationForm>({
    {"affine", 2, 1, 0, Affine},
    {"elu", 1, 1, 0, Plain<UnaryKind::kElu>},
    {"hardsigmoid", 2, 0.2, 0.5, Plain<UnaryKind::kHardSigmoid>},
    {"leakyrelu", 1, 0.01, 0, Plain<UnaryKind::kLeakyRelu>},
    {"relu", 0, 0, std::numeric_limits<double>::infinity(),
     Plain<UnaryKind::kClamp>},
    {"scaledtanh", 2, 1, 1, ScaledTanh},
    {"sigmoid", 0, 0, 0, Plain<UnaryKind::kSigmoid>},
    {"softplus", 0, 0, 0, Plain<UnaryKind::kSoftplus>},
    {"softsign", 0, 0, 0, Softsign},
    {"tanh", 0, 0, 0, Plain<UnaryKind::kTanh>},
    {"thresholdedrelu", 1, 1, 0, Thresholded},
});

// At least `count`, which are empty where the node names none. Each takes the
// parameters that it needs from the front of the two lists.
std::vector<Recurrence::Activation> Activations(Builder& b, NodeView& n,
                                                size_t count) {
  const auto list = [&](const char* name) {
    return n.Has(name) ? n.Floats(name) : std::vector<float>();
  };
  const std::vector<float> alphas = list("activation_alpha");
  const std::vector<float> betas = list("activation_beta");
  if (!n.Has("activations")) return std::vector<Recurrence::Activation>(count);
  size_t alphas_taken = 0;
  size_t betas_taken = 0;
  std::vector<Recurrence::Activation> activations;
  for (const std::string& name : n.Strings("activations")) {
    const auto* found =
        std::ranges::find_if(kActivations, [&](const auto& form) {
          return absl::EqualsIgnoreCase(name, form.name);
        });
    if (found == kActivations.end()) {
      b.Fail(Unsupported("activation \"", name, "\" is not supported"));
      break;
    }
    ActivationForm form = *found;
    if (form.parameters > 0 && alphas_taken < alphas.size())
      form.alpha = alphas[alphas_taken++];
    if (form.parameters > 1 && betas_taken < betas.size())
      form.beta = betas[betas_taken++];
    activations.emplace_back([form](Builder& body, Value x) {
      return form.apply(body, x, form.alpha, form.beta);
    });
  }
  if (activations.size() < count) {
    b.Fail(Invalid("attribute \"activations\" must hold ", count, " names"));
    activations.resize(count);
  }
  return activations;
}

// Blocks of the first axis, in another order.
Value Reordered(Builder& b, Value x, const Shape& order) {
  if (!x.valid()) return x;
  const Dim size = FloorDiv(b.dim(x, 0), std::ssize(order));
  Values blocks;
  for (const int64_t block : order)
    blocks.push_back(SliceAxis(b, x, 0, block * size, size));
  return b.Reshape(Concat(b, blocks, 0), b.dims(x));
}

// What a layer multiplies by: each is [directions, gates * hidden, inputs].
struct Products {
  Value input_weights;
  Value state_weights;
  Recurrence::Activation rounding;  // Of their other factors. May be empty.
};

// The weights and first states of direction `index` of `count`. `gates` lists
// ONNX's number for each of the core's gates.
Recurrence Direction(Builder& b, NodeView& n, Recurrence::Cell cell,
                     const Shape& gates, const Products& products, int index,
                     int count) {
  const auto own = [&](Value all, int axis = 0) {
    if (!all.valid()) return all;
    if (const Dim size = b.dim(all, axis); size.is_constant() && size != count)
      return b.Fail(Invalid("expected ", count, " directions in ",
                            ToString(b.type(all))));
    return Squeeze(b, SliceAxis(b, all, axis, index, 1), {axis});
  };
  const int state_axis = n.Flag("layout") ? 1 : 0;
  Recurrence layer = {
      .cell = cell,
      .input_weights = Reordered(b, own(products.input_weights), gates),
      .state_weights = Reordered(b, own(products.state_weights), gates),
      .initial_state = own(n.OptionalInput(5), state_axis)};
  if (const Value biases = own(n.OptionalInput(3)); biases.valid()) {
    const Dim size = FloorDiv(b.dim(biases, 0), 2);
    layer.input_bias = Reordered(b, SliceAxis(b, biases, 0, 0, size), gates);
    layer.state_bias = Reordered(b, SliceAxis(b, biases, 0, size, size), gates);
  }
  layer.rounding = products.rounding;
  if (n.Has("clip")) layer.gate_clip = n.Float("clip", 0);
  if (cell == Recurrence::kGru)
    layer.linear_before_reset = n.Int("linear_before_reset", 0) != 0;
  if (cell == Recurrence::kLstm) {
    layer.initial_cell = own(n.OptionalInput(6), state_axis);
    layer.peepholes = Reordered(b, own(n.OptionalInput(7)), {0, 2, 1});
    layer.coupled_gates = n.Flag("input_forget");
  }
  return layer;
}

Value Layer(Builder& b, NodeView& n, Recurrence::Cell cell, const Shape& gates,
            const Products& products) {
  const bool batch_first = n.Flag("layout");
  const auto swapped = [&](Value x) {
    return batch_first && x.valid() ? b.Transpose(x, {1, 0, 2}) : x;
  };
  const Value x = swapped(n.Input(0));
  const Dim hidden = b.dim(products.state_weights, 2);
  if (const int64_t stated = n.Int("hidden_size", -1);
      stated != -1 && hidden.is_constant() && hidden != stated) {
    b.Fail(Invalid("attribute \"hidden_size\" must be ", hidden.value()));
  }
  const auto reversals = n.Choice<std::vector<bool>>(
      "direction", {{"forward", {false}},
                    {"reverse", {true}},
                    {"bidirectional", {false, true}}});
  const auto count = static_cast<int>(reversals.size());
  const size_t each = std::max<size_t>(gates.size() - 1, 1);
  const auto activations = Activations(b, n, each * count);
  std::vector<Recurrence> directions;
  for (int i = 0; i < count; ++i) {
    Recurrence& layer = directions.emplace_back(
        Direction(b, n, cell, gates, products, i, count));
    layer.reversed = reversals[i];
    const Recurrence::Activation* own = &activations[i * each];
    layer.gate_activation = own[0];
    layer.candidate_activation = own[each > 1 ? 1 : 0];
    layer.cell_activation = own[each - 1];
  }
  const RecurrentOutputs out = Recur(b, x, directions, n.OptionalInput(4));
  n.SetOutput(1, swapped(out.state));
  n.SetOutput(2, swapped(out.cell));
  return b.Transpose(
      b.Reshape(out.sequence, {b.dim(x, 0), b.dim(x, 1), count, hidden}),
      batch_first ? Axes{1, 0, 2, 3} : Axes{0, 2, 1, 3});
}

Value Rnn(Builder& b, NodeView& n) {
  return Layer(b, n, Recurrence::kVanilla, {0}, {n.Input(1), n.Input(2)});
}

Value Gru(Builder& b, NodeView& n) {
  return Layer(b, n, Recurrence::kGru, {1, 0, 2}, {n.Input(1), n.Input(2)});
}

Value Lstm(Builder& b, NodeView& n) {
  return Layer(b, n, Recurrence::kLstm, {0, 2, 3, 1}, {n.Input(1), n.Input(2)});
}

// The weights are 8-bit and transposed, with a scale for each direction or each
// column. What they multiply is rounded to 8 bits by its own range, as in ONNX
// Runtime: the input as a whole, and the state at each step.
Value DynamicQuantizeLstm(Builder& b, NodeView& n) {
  const auto weights = [&](int index, int scale) {
    const auto columns = [&](Value parameter) {
      return Unsqueeze(b, FlattenFrom(b, parameter, 1), {2});
    };
    return ExpandWeights(
        b, Dequantize(b, b.Transpose(n.Input(index), {0, 2, 1}),
                      columns(n.Input(scale)), columns(n.Input(scale + 1))));
  };
  const auto rounding = [&n](Builder& where, Value x) {
    const Values parts = LowerAs(where, n, "DynamicQuantizeLinear", {x}, {}, 3);
    return Dequantize(where, parts[0], parts[1], parts[2]);
  };
  return Layer(b, n, Recurrence::kLstm, {0, 2, 3, 1},
               {weights(1, 8), weights(2, 10), rounding});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"GRU", Gru},
    {"LSTM", Lstm},
    {"RNN", Rnn},
    {"com.microsoft.DynamicQuantizeLSTM", DynamicQuantizeLstm},
});

}  // namespace

Operators RecurrentOperators() { return kOperators; }

}  // namespace inferry::onnx_import
