#include "tests/engine/gpu/cuda/support/cases.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry::gpu::cuda {
namespace {

template <typename T>
using Named = std::vector<std::pair<std::string, T>>;

Named<Arithmetic> Arithmetics() {
  return {{"f32", {DType::kF32}},
          {"tf32", {DType::kF32, /*allows_tf32=*/true}},
          {"f16", {DType::kF16}},
          {"bf16", {DType::kBF16}}};
}

// Aligned to one element only.
Arithmetic Unaligned(Arithmetic arithmetic) {
  arithmetic.alignment = arithmetic.dtype == DType::kF32 ? 4 : 2;
  return arithmetic;
}

// All but the empty one.
Named<Epilogue> Epilogues() {
  constexpr std::array kActivations = {"", "_relu", "_silu", "_gelu",
                                       "_gelu_tanh"};
  Named<Epilogue> epilogues;
  for (size_t activation = 0; activation < kActivations.size(); ++activation) {
    for (const bool bias : {false, true}) {
      for (const bool residual : {false, true}) {
        epilogues.emplace_back(
            absl::StrCat(bias ? "_bias" : "", residual ? "_residual" : "",
                         kActivations[activation]),
            Epilogue{bias, residual,
                     static_cast<Epilogue::Activation>(activation)});
      }
    }
  }
  epilogues.erase(epilogues.begin());
  return epilogues;
}

ProductSpec DenseLayer(int64_t rows, int64_t columns, int64_t depth,
                       Epilogue epilogue = {}) {
  return {.rows = rows,
          .columns = columns,
          .depth = depth,
          .left = {false, depth},
          .right = {true, depth},
          .output = {false, columns},
          .epilogue = epilogue};
}

// With gaps between lines and between matrices.
ProductSpec BatchedProduct(bool left_transposed, bool right_transposed) {
  return {.batch = 3,
          .rows = 24,
          .columns = 40,
          .depth = 16,
          .left = {left_transposed, 32, 1024},
          .right = {right_transposed, 48, 2048},
          .output = {false, 56, 1536}};
}

Named<ProductSpec> Products() {
  ProductSpec shared_right = BatchedProduct(false, true);
  shared_right.right.batch_stride = 0;
  ProductSpec odd_strides = BatchedProduct(false, false);
  odd_strides.left.batch_stride = 1025;
  odd_strides.output.batch_stride = 1537;
  return {{"dense", DenseLayer(197, 96, 64)},
          {"one_row", DenseLayer(1, 1000, 512, {.bias = true})},
          {"deep", DenseLayer(16, 32, 16384, {true, true, Epilogue::kRelu})},
          {"odd", DenseLayer(5, 7, 3)},
          {"batched", BatchedProduct(false, false)},
          {"left_transposed", BatchedProduct(true, false)},
          {"both_transposed", BatchedProduct(true, true)},
          {"shared_right", shared_right},
          {"odd_strides", odd_strides}};
}

WindowAxis Slide(int64_t input, int64_t size, int64_t stride, int64_t before,
                 int64_t after, int64_t dilation = 1) {
  const int64_t output =
      (input + before + after - (size - 1) * dilation - 1) / stride + 1;
  return {input, output, size, stride, dilation, before, after};
}

ConvolutionSpec Convolution(int64_t channels, int64_t filters,
                            std::vector<WindowAxis> axes, int64_t groups = 1) {
  return {.batch = 2,
          .channels = channels,
          .filters = filters,
          .groups = groups,
          .axes = std::move(axes)};
}

Named<ConvolutionSpec> Convolutions() {
  return {
      {"3x3",
       Convolution(32, 48, {Slide(14, 3, 1, 1, 1), Slide(11, 3, 1, 1, 1)})},
      {"stem",
       Convolution(3, 64, {Slide(32, 7, 2, 3, 3), Slide(30, 7, 2, 3, 3)})},
      {"patches",
       Convolution(3, 96, {Slide(64, 16, 16, 0, 0), Slide(48, 16, 16, 0, 0)})},
      {"shortcut",
       Convolution(64, 128, {Slide(14, 1, 2, 0, 0), Slide(14, 1, 2, 0, 0)})},
      {"uneven_pads",
       Convolution(16, 24, {Slide(12, 3, 2, 0, 1), Slide(9, 4, 1, 1, 2)})},
      {"idle_pads",
       Convolution(16, 24, {Slide(12, 3, 2, 1, 0), Slide(9, 3, 2, 0, 1)})},
      {"dilated",
       Convolution(16, 16,
                   {Slide(13, 3, 1, 2, 2, 2), Slide(13, 2, 1, 0, 0, 3)})},
      {"grouped",
       Convolution(32, 64, {Slide(9, 3, 1, 1, 1), Slide(8, 3, 1, 1, 1)}, 4)},
      {"odd_channels",
       Convolution(5, 7, {Slide(6, 3, 1, 1, 1), Slide(7, 2, 1, 0, 0)})},
      {"one_channel",
       Convolution(1, 8, {Slide(12, 5, 1, 2, 2), Slide(10, 5, 1, 2, 2)})},
      {"one_pixel",
       Convolution(16, 8, {Slide(3, 3, 1, 0, 0), Slide(3, 3, 1, 0, 0)})},
      {"1d", Convolution(16, 32, {Slide(50, 5, 2, 2, 2)})},
      {"3d", Convolution(8, 16,
                         {Slide(5, 3, 1, 1, 1), Slide(6, 3, 2, 1, 1),
                          Slide(7, 2, 1, 0, 0)})}};
}

// The heads lie side by side in each row, as a dense layer leaves them.
AttentionSpec Attention(int64_t queries, int64_t keys, int64_t depth) {
  constexpr int64_t kHeads = 3;
  const auto strides = [&](int64_t rows) {
    return AttentionSpec::Strides{rows * kHeads * depth, depth, kHeads * depth,
                                  1};
  };
  return {.batch = 2,
          .heads = kHeads,
          .query_count = queries,
          .key_count = keys,
          .depth = depth,
          .value_depth = depth,
          .scale = 0.5F,
          .queries = strides(queries),
          .keys = strides(keys),
          .values = strides(keys),
          .output = strides(queries)};
}

std::vector<Case<AttentionSpec>> Attentions() {
  AttentionSpec alone = Attention(197, 197, 64);
  alone.batch = 1;
  alone.queries[0] = alone.keys[0] = alone.values[0] = alone.output[0] = 0;
  AttentionSpec heads_apart = Attention(40, 40, 32);
  heads_apart.queries = heads_apart.keys = heads_apart.values =
      heads_apart.output = {3 * 40 * 32, 40 * 32, 32, 1};
  AttentionSpec padding_mask = Attention(37, 37, 32);
  padding_mask.mask = {37, 0, 0, 1};
  AttentionSpec whole_mask = Attention(20, 75, 32);
  whole_mask.mask = {3 * 20 * 75, 20 * 75, 75, 1};
  AttentionSpec shared_mask = Attention(64, 64, 64);
  shared_mask.mask = {0, 0, 64, 1};
  AttentionSpec narrow_values = Attention(24, 24, 64);
  narrow_values.value_depth = 32;
  AttentionSpec keys_transposed = Attention(16, 16, 16);
  keys_transposed.keys = {768, 256, 1, 16};
  AttentionSpec shared_keys = Attention(16, 16, 16);
  shared_keys.keys[0] = 0;
  return {{"vit", Attention(197, 197, 64), Support::kRequired},
          {"alone", alone, Support::kRequired},
          {"cross", Attention(100, 143, 32), Support::kRequired},
          {"heads_apart", heads_apart, Support::kRequired},
          {"padding_mask", padding_mask, Support::kRequired},
          {"whole_mask", whole_mask, Support::kRequired},
          {"shared_mask", shared_mask, Support::kRequired},
          {"one_query", Attention(1, 50, 64), Support::kOptional},
          {"narrow_values", narrow_values, Support::kOptional},
          {"one_key", Attention(8, 1, 16), Support::kRefused},
          {"odd_depth", Attention(16, 16, 12), Support::kRefused},
          {"keys_transposed", keys_transposed, Support::kRefused},
          {"shared_keys", shared_keys, Support::kRefused}};
}

template <typename Spec>
Case<Spec> MakeCase(std::string name, Spec spec, const Arithmetic& arithmetic,
                    Support support) {
  spec.arithmetic = arithmetic;
  return {std::move(name), std::move(spec), support};
}

}  // namespace

std::vector<Case<ProductSpec>> ProductCases() {
  std::vector<Case<ProductSpec>> cases;
  for (const auto& [type, arithmetic] : Arithmetics()) {
    for (const auto& [name, spec] : Products()) {
      cases.push_back(MakeCase(absl::StrCat(type, "_", name), spec, arithmetic,
                               Support::kRequired));
    }
    for (const auto& [name, epilogue] : Epilogues()) {
      const bool lacking = epilogue.activation == Epilogue::kSilu ||
                           epilogue.activation == Epilogue::kGelu;
      cases.push_back(
          MakeCase(type + name, DenseLayer(50, 72, 40, epilogue), arithmetic,
                   lacking ? Support::kRefused : Support::kRequired));
    }
    cases.push_back(
        MakeCase(type + "_unaligned",
                 DenseLayer(50, 72, 40, {true, true, Epilogue::kRelu}),
                 Unaligned(arithmetic), Support::kOptional));
  }
  return cases;
}

std::vector<Case<ConvolutionSpec>> ConvolutionCases() {
  std::vector<Case<ConvolutionSpec>> cases;
  for (const auto& [type, arithmetic] : Arithmetics()) {
    for (auto [name, spec] : Convolutions()) {
      name = absl::StrCat(type, "_", name);
      cases.push_back(MakeCase(name, spec, arithmetic, Support::kRequired));
      spec.epilogue = {true, true, Epilogue::kRelu};
      cases.push_back(
          MakeCase(name + "_fused", spec, arithmetic, Support::kRequired));
    }
    ConvolutionSpec spec = Convolutions().front().second;
    cases.push_back(MakeCase(type + "_unaligned", spec, Unaligned(arithmetic),
                             Support::kOptional));
    for (const auto& [name, epilogue] : Epilogues()) {
      spec.epilogue = epilogue;
      const bool ready_made =
          epilogue.bias && epilogue.activation <= Epilogue::kRelu;
      cases.push_back(
          MakeCase(type + name, spec, arithmetic,
                   ready_made ? Support::kRequired : Support::kRefused));
    }
    spec = Convolution(8, 8, std::vector(4, Slide(3, 2, 1, 0, 0)));
    cases.push_back(
        MakeCase(type + "_4d", spec, arithmetic, Support::kRefused));
  }
  return cases;
}

std::vector<Case<AttentionSpec>> AttentionCases() {
  std::vector<Case<AttentionSpec>> cases;
  const AttentionSpec plain = Attention(16, 16, 16);
  for (const auto& [type, arithmetic] : Arithmetics()) {
    if (arithmetic.dtype == DType::kF32) {
      cases.push_back(MakeCase(type, plain, arithmetic, Support::kRefused));
      continue;
    }
    for (const auto& [name, spec, support] : Attentions())
      cases.push_back(
          MakeCase(absl::StrCat(type, "_", name), spec, arithmetic, support));
    cases.push_back(MakeCase(type + "_unaligned", plain, Unaligned(arithmetic),
                             Support::kRefused));
  }
  return cases;
}

}  // namespace inferry::gpu::cuda
