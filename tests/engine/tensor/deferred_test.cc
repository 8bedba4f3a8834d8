// Folds of deferred weights, read in parts, against the same folds at once.

#include "engine/tensor/deferred.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "engine/backends/reference/evaluate.h"
#include "engine/graph/builder.h"
#include "engine/tensor/batch_axes.h"
#include "engine/tensor/convert.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

Tensor Counting(const Shape& shape, float first) {
  std::vector<float> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), first);
  return *MakeTensor(DType::kF32, shape, values);
}

Tensor Deferring(const Tensor& tensor, const std::shared_ptr<DeferredSet>& set,
                 size_t& bytes_read) {
  return DeferredData::Make(tensor.dtype(), tensor.shape(), DigestOf(tensor),
                            set, [tensor, &bytes_read](TensorPart part) {
                              auto rows = RowsAlong(part.axis, tensor,
                                                    part.begin, part.count);
                              bytes_read += rows->byte_size();
                              return rows;
                            });
}

Value RandomFold(Builder& b, Value x, std::minstd_rand& random) {
  const Shape shape = *ConstantShape(b.dims(x));
  const int rank = b.rank(x);
  const int axis = static_cast<int>(random() % rank);
  switch (random() % 6) {
    case 0: {
      Axes order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random);
      return b.Transpose(x, order);
    }
    case 1: {
      Shape factors(rank, 1);
      factors[axis] = shape[axis];
      return b.Mul(x, b.Cast(b.Constant(Counting(factors, 1)), b.dtype(x)));
    }
    case 2:
      return b.Emit(op::Concat{axis}, {x, b.Add(x, b.ScalarLike(x, 1))});
    case 3: {
      op::Slice slice = {Dims(rank, 0), Shape(rank, 1), b.dims(x)};
      slice.starts[axis] = shape[axis] / 4;
      slice.sizes[axis] = shape[axis] - shape[axis] / 3;
      return b.Emit(slice, {x});
    }
    case 4:
      return b.Cast(x, b.dtype(x) == DType::kF32 ? DType::kF64 : DType::kF32);
    default:
      return b.Reshape(
          x, {Product(shape, 0, axis), 1, Product(shape, axis, rank)});
  }
}

TEST(Deferred, AnyPartOfAnyFoldIsThatOfTheFoldAtOnce) {
  const Tensor weights = Counting({24, 32, 36}, 0);
  std::map<Digest, std::vector<double>> by_digest;
  int still_deferred = 0;
  for (int seed = 1; seed <= 150; ++seed) {
    SCOPED_TRACE(seed);
    size_t bytes_read = 0;
    const auto fold = [&](const Tensor& first) {
      std::minstd_rand random(seed * 7919);
      Builder b(reference::Evaluate);
      Value x = b.Constant(first);
      for (int step = 0; step <= seed % 4; ++step) x = RandomFold(b, x, random);
      return b.constant(x).value();
    };
    const Tensor expected = fold(weights);
    const Tensor actual =
        fold(Deferring(weights, std::make_shared<DeferredSet>(), bytes_read));
    still_deferred += bytes_read == 0 ? 1 : 0;
    ASSERT_EQ(actual.shape(), expected.shape());
    for (int axis = 0; axis < actual.rank(); ++axis) {
      const int64_t size = actual.shape()[axis];
      const TensorPart part = {axis, size / 3, size - size / 2};
      ASSERT_EQ(
          ToVector<double>(*ReadPart(actual, part)),
          ToVector<double>(*RowsAlong(axis, expected, part.begin, part.count)));
    }
    const std::vector<double> values = ToVector<double>(actual);
    ASSERT_EQ(values, ToVector<double>(expected));
    ASSERT_EQ(by_digest.try_emplace(DigestOf(actual), values).first->second,
              values);
  }
  EXPECT_GT(still_deferred, 120);
}

TEST(Deferred, PartsOfATurnedMatrixReadItOnce) {
  size_t bytes_read = 0;
  const Tensor weights = Counting({1024, 2000}, 0);
  Builder b(reference::Evaluate);
  const Value stored = b.Constant(
      Deferring(weights, std::make_shared<DeferredSet>(), bytes_read));
  std::vector<int64_t> counts;
  ASSERT_TRUE(ForEachPart(b.constant(b.Transpose(stored, {1, 0})).value(), 16,
                          [&](const Tensor& rows) {
                            EXPECT_EQ(
                                rows.values<float>()[0],
                                std::reduce(counts.begin(), counts.end()));
                            counts.push_back(rows.shape()[0]);
                            return absl::OkStatus();
                          })
                  .ok());
  EXPECT_EQ(counts, (std::vector<int64_t>{768, 768, 464}));
  EXPECT_EQ(bytes_read, weights.byte_size());
}

TEST(Deferred, ALongChainOfSumsDoesNotMultiplyTheReads) {
  size_t bytes_read = 0;
  const Tensor weights = Counting({128, 128}, 0);
  const auto set = std::make_shared<DeferredSet>();
  Builder b(reference::Evaluate);
  Value x = b.Constant(Deferring(weights, set, bytes_read));
  for (int i = 0; i < 40; ++i) x = b.Add(x, x);
  ASSERT_TRUE(set->SettleAll().ok());
  EXPECT_EQ(b.constant(x).value().values<float>()[1], 0x1p40F);
  EXPECT_LT(bytes_read, 64 * weights.byte_size());
}

}  // namespace
}  // namespace inferry
