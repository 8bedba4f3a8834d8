#include "engine/import/tflite/constants.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/base/status.h"
#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/flat_buffer.h"
#include "engine/import/tflite/schema_generated.h"
#include "engine/weights/whole_file.h"

namespace inferry::tflite_import {
namespace {

using SparseDimensions =
    flatbuffers::Vector<flatbuffers::Offset<schema::DimensionMetadata>>;

// The first element of a byte is in its lowest bits.
std::string Unpacked(const TensorDef& def, int64_t count) {
  const int bits = def.packed_bits;
  const int sign = IsSignedInteger(def.dtype) ? 1 << (bits - 1) : 0;
  std::string bytes(count, '\0');
  for (int64_t i = 0; i < count; ++i) {
    const auto byte = static_cast<uint8_t>(def.data[i * bits / 8]);
    const int element = (byte >> (i * bits % 8)) & ((1 << bits) - 1);
    bytes[i] = static_cast<char>((element ^ sign) - sign);
  }
  return bytes;
}

// Many tensors may share one, so each pays for reading it.
template <typename Table>
absl::StatusOr<Shape> IndicesIn(const void* table) {
  const auto* values = OrEmpty(static_cast<const Table*>(table)).values();
  RETURN_IF_ERROR(Budget::SpendElements(OrEmpty(values).size()));
  return NumbersOf<int64_t>(values);
}

absl::StatusOr<Shape> IndexVector(schema::SparseIndexVector type,
                                  const void* table) {
  using Type = schema::SparseIndexVector;
  if (type == Type::Int32Vector) return IndicesIn<schema::Int32Vector>(table);
  if (type == Type::Uint16Vector) return IndicesIn<schema::Uint16Vector>(table);
  if (type == Type::Uint8Vector) return IndicesIn<schema::Uint8Vector>(table);
  return Shape();
}

// The axes of a sparse tensor are those of the dense one, counted in blocks,
// and then those inside a block. It is stored as a tree with a depth for each.
struct SparseAxis {
  int64_t size;
  int64_t stride;  // In the dense tensor.
};

absl::StatusOr<std::vector<SparseAxis>> AxesInOrder(
    const TensorDef& def, const SparseDimensions& dimensions) {
  const Shape order = NumbersOf<int64_t>(def.sparsity->traversal_order());
  const Shape blocked = NumbersOf<int64_t>(def.sparsity->block_map());
  const int64_t rank = std::ssize(def.shape);
  Shape all(rank + blocked.size());
  std::iota(all.begin(), all.end(), 0);
  if (std::ssize(blocked) > rank || dimensions.size() != all.size() ||
      !std::ranges::is_permutation(order, all)) {
    return Invalid("its sparse axes do not fit its shape");
  }
  const Shape strides = StridesOf(def.shape);
  std::vector<SparseAxis> axes;
  axes.reserve(all.size());
  for (int i = 0; i < rank; ++i) axes.push_back({def.shape[i], strides[i]});
  for (const int64_t axis : blocked) {
    const auto at = std::ranges::find(order, std::ssize(axes)) - order.begin();
    const int64_t size = dimensions[at]->dense_size();
    if (axis < 0 || axis >= rank || size < 1 || axes[axis].size % size != 0)
      return Invalid("its sparse blocks do not fit its shape");
    const SparseAxis whole = axes[axis];
    axes[axis] = {whole.size / size, whole.stride * size};
    axes.push_back({size, whole.stride});
  }
  std::vector<SparseAxis> in_order;
  in_order.reserve(order.size());
  for (const int64_t axis : order) in_order.push_back(axes[axis]);
  return in_order;
}

// From the dense places of one depth's nodes to those of their children, which
// never outnumber the dense elements.
absl::StatusOr<Shape> ChildPlaces(const Shape& places,
                                  const schema::DimensionMetadata& table,
                                  const SparseAxis& axis) {
  Shape children;
  if (table.format() == schema::DimensionType::DENSE) {
    for (const int64_t place : places) {
      for (int64_t i = 0; i < axis.size; ++i)
        children.push_back(place + i * axis.stride);
    }
    return children;
  }
  ASSIGN_OR_RETURN(
      const Shape segments,
      IndexVector(table.array_segments_type(), table.array_segments()));
  ASSIGN_OR_RETURN(const Shape indices, IndexVector(table.array_indices_type(),
                                                    table.array_indices()));
  if (segments.size() != places.size() + 1 || segments[0] != 0 ||
      !std::ranges::is_sorted(segments) ||
      segments.back() > std::ssize(indices)) {
    return Invalid("its sparse segments do not fit its indices");
  }
  for (size_t node = 0; node < places.size(); ++node) {
    for (int64_t i = segments[node]; i < segments[node + 1]; ++i) {
      if (indices[i] < 0 || indices[i] >= axis.size ||
          i - segments[node] >= axis.size) {
        return Invalid("sparse index ", indices[i], " is out of range");
      }
      children.push_back(places[node] + indices[i] * axis.stride);
    }
  }
  return children;
}

absl::StatusOr<Tensor> Densified(const TensorDef& def) {
  if (def.packed_bits != 0 || def.is_complex)
    return Unsupported("sparse weights of this type are not supported");
  const SparseDimensions& dimensions = OrEmpty(def.sparsity->dim_metadata());
  ASSIGN_OR_RETURN(const auto axes, AxesInOrder(def, dimensions));
  Shape places = {0};
  for (size_t i = 0; i < dimensions.size(); ++i) {
    ASSIGN_OR_RETURN(places, ChildPlaces(places, *dimensions[i], axes[i]));
  }
  const size_t bytes = SizeOf(def.dtype);
  if (places.size() * bytes > def.data.size()) {
    return Invalid("its ", places.size(), " sparse values do not fit in ",
                   def.data.size(), " bytes");
  }
  ASSIGN_OR_RETURN(Tensor dense, Tensor::Zeros(def.dtype, def.shape));
  for (size_t i = 0; i < places.size(); ++i) {
    std::memcpy(dense.mutable_bytes() + places[i] * bytes, &def.data[i * bytes],
                bytes);
  }
  return dense;
}

}  // namespace

absl::StatusOr<Tensor> ReadConstant(const TensorDef& def) {
  Shape shape = def.shape;
  if (def.is_complex) shape.push_back(2);
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (count == 0) return Tensor::Zeros(def.dtype, shape);
  RETURN_IF_ERROR(Budget::SpendElements(count));
  if (def.sparsity != nullptr) return Densified(def);
  const int64_t bits =
      def.packed_bits != 0 ? def.packed_bits : 8 * SizeOf(def.dtype);
  const int64_t needed = CeilDiv(count * bits, 8);
  // A buffer may be longer than its tensor.
  if (needed > std::ssize(def.data)) {
    return Invalid("its shape ", ToString(def.shape), " needs ", needed,
                   " bytes, but its buffer has ", def.data.size());
  }
  if (def.packed_bits != 0)
    return Tensor::FromBytes(def.dtype, shape, Unpacked(def, count));
  return WholeFile::TensorAt(def.dtype, shape, def.data.substr(0, needed));
}

}  // namespace inferry::tflite_import
