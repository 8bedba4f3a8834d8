#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"

namespace inferry::cpu {
namespace {

// Each counts from either end of an axis of the next of `sizes`, in turn.
Tensor AnyIndices(Random& random, const Shape& shape, const Shape& sizes) {
  std::vector<int64_t> indices(ElementCount(shape));
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    indices[i] = random.Int(-size, size - 1);
  }
  return MakeTensor(DType::kI64, shape, indices).value();
}

// A scatter of any type, or one that combines. Its floats are whole numbers, so
// sums are exact.
template <typename Scatter>
Case ScatterCase(Random& random, Scatter op, const Shape& data,
                 const Tensor& indices, const Shape& updates) {
  using enum ReduceKind;
  DType dtype = random.AnyType();
  if (random.Coin()) {
    op.combine = random.Pick({kSum, kMin, kMax, kProduct});
    dtype = op.combine == kProduct || random.Coin() ? DType::kI64 : DType::kF32;
  }
  const auto values = [&](const Shape& shape) {
    return ConvertTo(dtype, random.Values(shape, DType::kI64)).value();
  };
  return {op, {values(data), indices, values(updates)}};
}

TEST(Indexing, GathersAndScattersElements) {
  Repeat(150, [](Random& random) {
    const Shape data = random.AnyShape(random.Int(1, 4));
    const int axis = static_cast<int>(random.Int(0, std::ssize(data) - 1));
    Shape shape = data;
    for (int64_t& size : shape)
      size = random.Coin() ? size : random.Int(1, size);
    shape[axis] += random.Int(-1, 3);
    const Tensor indices = AnyIndices(random, shape, {data[axis]});
    ExpectAgrees({op::GatherElements{axis},
                  {random.Values(data, random.AnyType()), indices}});
    ExpectAgrees(
        ScatterCase(random, op::ScatterElements{axis}, data, indices, shape));
  });
}

TEST(Indexing, GathersAndScattersByCoordinates) {
  Repeat(150, [](Random& random) {
    const Shape data = random.AnyShape(random.Int(1, 4));
    const int64_t batch_axes = random.Int(0, 1) % std::ssize(data);
    const auto first = data.begin() + batch_axes;
    const auto end =
        data.begin() + random.Int(batch_axes + 1, std::ssize(data));
    Shape shape(data.begin(), first);
    shape.push_back(ElementCount(data) > 200 ? random.Int(0, 9) : 3000);
    Shape updates = shape;
    updates.insert(updates.end(), end, data.end());
    shape.push_back(end - first);
    const Tensor indices = AnyIndices(random, shape, {first, end});
    ExpectAgrees({op::GatherNd{static_cast<int>(batch_axes)},
                  {random.Values(data, random.AnyType()), indices}});
    if (batch_axes == 0)
      ExpectAgrees(
          ScatterCase(random, op::ScatterNd{}, data, indices, updates));
  });
}

TEST(Indexing, RefusesAnIndexOutOfRange) {
  Random random;
  for (const int64_t index : {int64_t{5}, int64_t{-6}, INT64_MIN, INT64_MAX}) {
    const Tensor data = random.Values({5, 1});
    const Tensor indices =
        MakeTensor(DType::kI64, {2, 1}, std::vector<int64_t>{0, index}).value();
    const Tensor updates = random.Values({2, 1});
    for (const Case& test :
         {Case{op::GatherElements{0}, {data, indices}},
          Case{op::GatherNd{0}, {data, indices}},
          Case{op::ScatterElements{0}, {data, indices, updates}},
          Case{op::ScatterNd{}, {data, indices, updates}}}) {
      const absl::Status status = StatusOfRun(test);
      EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
      EXPECT_NE(status.message().find(std::to_string(index)),
                std::string::npos);
    }
  }
}

TEST(GridSample, EveryPaddingOnAndOffTheMap) {
  Repeat(200, [](Random& random) {
    using enum PadMode;
    const int64_t maps = random.Int(1, 3);
    const Shape points = {maps, random.Int(1, 30), random.Int(1, 30), 2};
    Tensor grid = random.Coin() ? random.Awkward(points)
                                : random.Values(points, DType::kF32, 7);
    // These fall on pixels, and halfway between them.
    for (float& value : grid.mutable_values<float>()) {
      if (random.Int(0, 3) == 0) value = random.Int(-12, 12) / 8.0F;
    }
    ExpectAgrees(
        {.op =
             op::GridSample{
                 random.Pick({Interpolation::kNearest, Interpolation::kLinear}),
                 random.Pick({kConstant, kEdge, kReflect}), random.Coin()},
         .inputs = {random.Values({maps, random.Int(1, 9), random.Int(1, 9),
                                   random.Pick({1, 3, 5, 33})}),
                    grid},
         .tolerance = 1e-6});
  });
}

}  // namespace
}  // namespace inferry::cpu
