// Gathers and scatters whose indices address single elements, or rows by their
// leading coordinates. Where updates meet, they are applied in order.

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/movement/words.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/backends/index.h"
#include "engine/backends/reference/arithmetic.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::cpu {
namespace {

// Counts from the start. It is `size` or more if `index` is out of range.
uint64_t Wrapped(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) + (index < 0 ? size : 0);
}

// The places of GatherElements and ScatterElements.
class ElementPlaces {
 public:
  ElementPlaces(int axis, const BindArgs& args)
      : shape_(args.inputs[1].shape),
        strides_(StridesOf(args.inputs[0].shape)),
        size_(args.inputs[0].shape[axis]),
        stride_(std::exchange(strides_[axis], 0)),
        groups_(Product(shape_, 0, axis)) {}

  int64_t count() const { return ElementCount(shape_); }
  static constexpr int64_t length() { return 1; }
  // Equal stretches of the places, of which no two share a place.
  int64_t groups() const { return groups_; }

  // Calls visit(i, offset in the data) for each place i of `range`.
  template <typename Visitor>
  absl::Status Visit(const int64_t* indices, Range range, Visitor visit) const {
    const int64_t line = shape_.back();
    const int64_t step = strides_.back();
    const int64_t size = size_;
    const int64_t stride = stride_;
    for (int64_t i = range.begin; i < range.end;) {
      int64_t start = 0;
      int64_t rest = i;
      for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis])
        start += rest % shape_[axis] * strides_[axis];
      for (const int64_t end = std::min(i - i % line + line, range.end);
           i < end; ++i, start += step) {
        const uint64_t at = Wrapped(indices[i], size);
        if (std::cmp_greater_equal(at, size))
          return ResolveIndex(indices[i], size).status();
        visit(i, start + static_cast<int64_t>(at) * stride);
      }
    }
    return absl::OkStatus();
  }

 private:
  Shape shape_;
  Shape strides_;
  int64_t size_;
  int64_t stride_;
  int64_t groups_;
};

// The same for GatherNd and ScatterNd.
class RowPlaces {
 public:
  RowPlaces(int batch_axes, const BindArgs& args) {
    const Shape& data = args.inputs[0].shape;
    const Shape& indices = args.inputs[1].shape;
    const int64_t end = batch_axes + indices.back();
    sizes_.assign(data.begin() + batch_axes, data.begin() + end);
    count_ = Product(indices, 0, indices.size() - 1);
    per_batch_ = Product(indices, batch_axes, indices.size() - 1);
    length_ = Product(data, end, data.size());
  }

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  static constexpr int64_t groups() { return 1; }

  template <typename Visitor>
  absl::Status Visit(const int64_t* indices, Range range, Visitor visit) const {
    indices += range.begin * std::ssize(sizes_);
    for (int64_t i = range.begin; i < range.end; ++i) {
      int64_t place = per_batch_ == count_ ? 0 : i / per_batch_;
      for (const int64_t size : sizes_) {
        const uint64_t at = Wrapped(*indices, size);
        if (std::cmp_greater_equal(at, size))
          return ResolveIndex(*indices, size).status();
        place = place * size + static_cast<int64_t>(at);
        ++indices;
      }
      visit(i, place * length_);
    }
    return absl::OkStatus();
  }

 private:
  Shape sizes_;  // Of the axes that the coordinates address.
  int64_t count_;
  int64_t per_batch_;
  int64_t length_;
};

template <typename T>
void CopyRow(const T* from, int64_t length, T* to) {
  if (length == 1) {
    *to = *from;
  } else {
    std::copy_n(from, length, to);
  }
}

template <typename Word, typename Places>
absl::Status Gather(const Places& places, const RunArgs& run) {
  const Word* x = run.inputs[0].host<Word>();
  Word* y = run.outputs[0].host<Word>();
  return RunRanges(run, places.count(), 1 + places.length(),
                   [&](int64_t begin, int64_t end) {
                     return places.Visit(
                         run.inputs[1].host<int64_t>(), {begin, end},
                         [=, &places](int64_t i, int64_t offset) {
                           const int64_t length = places.length();
                           CopyRow(x + offset, length, y + i * length);
                         });
                   });
}

// put(updates, length, place) applies the updates of one place.
template <typename T, typename Places, typename Put>
absl::Status Scatter(const Places& places, int64_t size, Put put,
                     const RunArgs& run) {
  const T* x = run.inputs[0].host<T>();
  const T* updates = run.inputs[2].host<T>();
  T* y = run.outputs[0].host<T>();
  if (x != y) {
    RETURN_IF_ERROR(RunRanges(run, size, 1, [&](int64_t begin, int64_t end) {
      std::copy(x + begin, x + end, y + begin);
      return absl::OkStatus();
    }));
  }
  if (places.count() == 0) return absl::OkStatus();
  const int64_t each = places.count() / places.groups();
  const auto apply = [=, &places](int64_t i, int64_t offset) {
    put(updates + i * places.length(), places.length(), y + offset);
  };
  return RunRanges(
      run, places.groups(), 2 * each, [&](int64_t begin, int64_t end) {
        const int64_t first = begin * each;
        return Pacer().ForRanges((end - begin) * each, 1 + places.length(),
                                 [&](int64_t from, int64_t to) {
                                   return places.Visit(
                                       run.inputs[1].host<int64_t>(),
                                       {first + from, first + to}, apply);
                                 });
      });
}

template <typename Places>
Launch GatherLaunch(const Places& places, const BindArgs& args) {
  const auto gather =
      WithWordOf(args.outputs[0].dtype,
                 []<typename Word>(Word) { return &Gather<Word, Places>; });
  return {[=](const RunArgs& run) { return gather(places, run); }};
}

template <typename T, typename Places, typename Put>
Launch ScatterLaunch(const Places& places, const BindArgs& args, Put put) {
  return {[=, size = ElementCount(args.outputs[0].shape)](const RunArgs& run) {
    return Scatter<T>(places, size, put, run);
  }};
}

template <typename T, typename Places>
Launch CombiningLaunch(const Places& places, const BindArgs& args,
                       ReduceKind kind) {
  return ScatterLaunch<T>(places, args,
                          [kind](const T* updates, int64_t length, T* y) {
                            if (kind == ReduceKind::kSum) {
                              for (int64_t k = 0; k < length; ++k)
                                y[k] = reference::Plus(y[k], updates[k]);
                              return;
                            }
                            for (int64_t k = 0; k < length; ++k)
                              y[k] = reference::Combine(kind, y[k], updates[k]);
                          });
}

template <typename Places>
Launch ScatterLaunch(const Places& places, const BindArgs& args,
                     std::optional<ReduceKind> combine) {
  const DType dtype = args.outputs[0].dtype;
  if (combine) {
    return dtype == DType::kF32
               ? CombiningLaunch<float>(places, args, *combine)
               : CombiningLaunch<int64_t>(places, args, *combine);
  }
  return WithWordOf(dtype, [&]<typename Word>(Word) {
    return ScatterLaunch<Word>(
        places, args, [](const Word* updates, int64_t length, Word* y) {
          CopyRow(updates, length, y);
        });
  });
}

absl::StatusOr<Launch> BindIndexing(const BindArgs& args) {
  if (const auto* op = std::get_if<op::GatherElements>(&args.op))
    return GatherLaunch(ElementPlaces(op->axis, args), args);
  if (const auto* op = std::get_if<op::GatherNd>(&args.op))
    return GatherLaunch(RowPlaces(op->batch_axes, args), args);
  if (const auto* op = std::get_if<op::ScatterElements>(&args.op))
    return ScatterLaunch(ElementPlaces(op->axis, args), args, op->combine);
  return ScatterLaunch(RowPlaces(0, args), args,
                       std::get<op::ScatterNd>(args.op).combine);
}

}  // namespace

Prepared PrepareIndexing(const Graph& graph, const Node& node) {
  const auto* elements = node.as<op::ScatterElements>();
  const auto* rows = node.as<op::ScatterNd>();
  if (elements == nullptr && rows == nullptr) return Kernel{BindIndexing};
  const DType dtype = graph.type(node.inputs[0]).dtype;
  if ((elements != nullptr ? elements->combine : rows->combine) &&
      dtype != DType::kF32 && dtype != DType::kI64) {
    return std::nullopt;
  }
  return Kernel{.bind = BindIndexing, .overwritable_input = 0};
}

}  // namespace inferry::cpu
