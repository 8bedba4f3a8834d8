// Operations along lines of a tensor. A team of threads shares each line.

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/backends/gpu/kernels/vectors.h"

namespace inferry::gpu {
namespace {

// With fewer lines than this, a thread for each would leave a GPU idle.
constexpr int64_t kManyLines = 1 << 15;
// A longer line is reduced in parts, to fill the device and to bound the
// rounding error of each thread's sum.
constexpr int64_t kLongestLine = 1 << 14;

struct Combiner {
  const char* identity;
  const char* pattern;
};

Combiner CombinerOf(ReduceKind kind) {
  if (kind == ReduceKind::kProduct) return {"1.0f", "$0 * $1"};
  if (kind == ReduceKind::kMin) return {"INFINITE", "smaller($0, $1)"};
  if (kind == ReduceKind::kMax) return {"-INFINITE", "larger($0, $1)"};
  return {"0.0f", "$0 + $1"};
}

// Views of one shape, as lines and the terms along each.
struct Lines {
  Lines(std::span<const View> views, const Axes& along) {
    for (const View& view : views) {
      starts.push_back({view.place, view.dtype});
      terms.push_back(starts.back());
      for (int axis = 0; axis < view.rank(); ++axis) {
        View& part =
            std::ranges::count(along, axis) > 0 ? terms.back() : starts.back();
        part.shape.push_back(view.shape[axis]);
        part.strides.push_back(view.strides[axis]);
      }
    }
    Collapse(starts);
    Collapse(terms);
  }

  int64_t count() const { return starts[0].size(); }
  int64_t length() const { return terms[0].size(); }

  std::vector<View> starts;
  std::vector<View> terms;
};

// Writes a kernel in which each team takes one of the `parts` of a line.
class Team {
 public:
  using Body = absl::FunctionRef<void(const Codes& offsets)>;

  // A term stands for `width` neighbouring elements.
  Team(KernelWriter& k, const Lines& lines, int64_t parts = 1, int width = 1)
      : k_(k), lines_(lines) {
    const int64_t teams = lines.count() * parts;
    const int64_t length = CeilDiv(lines.length(), parts);
    // Neighbouring threads should read neighbouring elements.
    const bool along =
        lines.terms[0].strides.back() == width || lines.count() < 8;
    if (along) {
      const int64_t elements = length * width;
      size_ = elements > 2048 ? k.group_size() : elements > 32 ? 32 : 1;
    } else {
      size_ = teams < kManyLines && length > 16 ? 8 : 1;
    }
    size_ = std::min(size_, k.group_size());
    const int per_group = k.group_size() / size_;
    step_ = along ? 1 : per_group;
    k.SetGroups(CeilDiv(teams, per_group));
    if (size_ > 1) k.Line("SHARED float shared[GROUP_SIZE];");
    member_ = k.Let("int", "(int)(THREAD_ID / ", step_, "u % ", size_, "u)");
    const Code own = k.Let("uint", "GROUP_ID * ", per_group, "u + THREAD_ID / ",
                           along ? size_ : 1, "u % ", per_group, "u");
    // A spare team has no terms, but must reach every barrier.
    is_real_ = k.Let("int", own, " < (uint)", k.Int(teams));
    number_ = k.Let("int", is_real_, " ? (int)", own, " : 0");

    Code line = number_;
    first_ = "0";
    Code end = k.Int(lines.length());
    if (parts > 1) {
      const Codes at = k.Coordinates(number_, {lines.count(), parts});
      const Code share = k.Int(length);
      line = at[0];
      first_ = k.Let("int", at[1], " * ", share);
      end =
          k.Let("int", first_, " + min(", share, ", ", end, " - ", first_, ")");
    }
    end_ = k.Let("int", is_real_, " ? ", end, " : 0");
    const Codes at = k.Coordinates(line, lines.starts[0].shape);
    for (const View& view : lines.starts) {
      pointers_.push_back(k.Buffer(view));
      starts_.push_back(k.Offset(at, view.strides));
    }
  }

  const Pointer& pointer(size_t view) const { return pointers_[view]; }

  // The elements of the first `count` views.
  Codes Load(const Codes& offsets, size_t count) const {
    Codes elements;
    for (size_t i = 0; i < count; ++i) {
      elements.push_back(pointers_[i].Load(offsets[i]));
    }
    return elements;
  }

  // Visits this thread's terms, with their offset in each view.
  void ForEachTerm(Body body) {
    const Code term = k_.Loop(end_, first_ + " + " + member_, size_);
    const Codes at = k_.Coordinates(term, lines_.terms[0].shape);
    Codes offsets;
    for (size_t i = 0; i < starts_.size(); ++i) {
      offsets.push_back(starts_[i] + " + " +
                        k_.Offset(at, lines_.terms[i].strides));
    }
    body(offsets);
    k_.Close();
  }

  // Gives every member the combination of `value` over the team's terms.
  Code Combine(ReduceKind kind,
               absl::FunctionRef<Code(const Codes& offsets)> value) {
    const Combiner combiner = CombinerOf(kind);
    Code total = k_.Let("float", combiner.identity);
    ForEachTerm([&](const Codes& offsets) {
      const Code term = k_.Let("float", value(offsets));
      k_.Line(total, " = ", absl::Substitute(combiner.pattern, total, term),
              ";");
    });
    if (size_ == 1) return total;
    const Code own = "shared[THREAD_ID]";
    k_.Line(own, " = ", total, ";");
    k_.Line("BARRIER();");
    // Four at a time halves the barriers.
    for (int left = size_; left > 1;) {
      const int fan = std::min(left, 4);
      left /= fan;
      for (int i = 1; i < fan; ++i) {
        const Code other =
            absl::StrCat("shared[THREAD_ID + ", i * left * step_, "]");
        k_.Line("if (", member_, " < ", left, ") ", own, " = ",
                absl::Substitute(combiner.pattern, own, other), ";");
      }
      k_.Line("BARRIER();");
    }
    k_.Line(total, " = shared[(int)THREAD_ID - ", member_, " * ", step_, "];");
    k_.Line("BARRIER();");
    return total;
  }

  // Stores one value for the team, at its number.
  void StoreOnce(const View& out, const Code& value) {
    const Pointer to = k_.Buffer(out);
    k_.Line("if (", is_real_, " && ", member_, " == 0)");
    k_.Store(to, number_, value);
  }

 private:
  KernelWriter& k_;
  const Lines& lines_;
  int size_;
  int step_;  // Between the thread ids of its members.
  Code member_;
  Code is_real_;
  Code number_;
  Code first_;
  Code end_;
  std::vector<Pointer> pointers_;
  Codes starts_;
};

void ReduceAndDivide(Script& s, ReduceKind kind, const Axes& axes,
                     const Formula& x, int64_t divisor, const View& out) {
  const Lines lines(x.views(), axes);
  const int64_t parts =
      std::max<int64_t>(CeilDiv(lines.length(), kLongestLine), 1);
  const View totals =
      parts == 1 ? out : s.Scratch(DType::kF32, {lines.count(), parts});
  KernelWriter k = s.NewKernel();
  Team team(k, lines, parts);
  const Code total = team.Combine(kind, [&](const Codes& offsets) {
    return x.Write(k, team.Load(offsets, x.views().size()));
  });
  team.StoreOnce(
      totals, k.Let("float", total, " / ", k.Float(parts == 1 ? divisor : 1)));
  s.Run(std::move(k));
  if (parts > 1)
    ReduceAndDivide(s, kind, {1}, Formula::Of(totals), divisor, out);
}

}  // namespace

void Reduce(Script& s, const op::Reduce& op, const Formula& x,
            const View& out) {
  const int64_t count = ElementCount(x.shape()) / out.size();
  ReduceAndDivide(s, op.kind, op.axes, x,
                  op.kind == ReduceKind::kMean ? count : 1, out);
}

void Softmax(Script& s, const op::Softmax& op, bool zeroes_nans,
             const Formula& x, const View& out) {
  std::vector<View> views = x.views();
  views.push_back(out);
  const Lines lines(views, {op.axis});
  KernelWriter k = s.NewKernel();
  Team team(k, lines);
  const auto value = [&](const Codes& offsets) {
    return x.Write(k, team.Load(offsets, views.size() - 1));
  };
  const Code largest = team.Combine(ReduceKind::kMax, value);
  const auto shifted = [&](const Codes& offsets) {
    return absl::StrCat("(", value(offsets), " - ", largest, ")");
  };
  const auto sum_of = [&](const char* pattern) {
    return team.Combine(ReduceKind::kSum, [&](const Codes& offsets) {
      return absl::Substitute(pattern, k.Let("float", shifted(offsets)));
    });
  };
  Code scale;
  if (op.log) {
    // The largest terms, each 1, are counted apart: they would swallow the
    // small ones, which are all of a result near 0.
    const Code ones = sum_of("$0 == 0.0f ? 1.0f : 0.0f");
    const Code rest = sum_of("$0 == 0.0f ? 0.0f : exp($0)");
    scale = k.Let("float", "log1p(", rest, " + (", ones, " - 1.0f))");
  } else {
    scale = k.Let("float", "1.0f / ", sum_of("exp($0)"));
  }
  team.ForEachTerm([&](const Codes& offsets) {
    const Code y = k.Let("float", op.log ? "" : "exp", shifted(offsets),
                         op.log ? " - " : " * ", scale);
    if (zeroes_nans) k.Line("if (", y, " != ", y, ") ", y, " = 0.0f;");
    k.Store(team.pointer(views.size() - 1), offsets.back(), y);
  });
  s.Run(std::move(k));
}

void LayerNorm(Script& s, const op::LayerNorm& op, std::span<const View> in,
               const View& out) {
  enum : uint8_t { kX, kScale, kShift, kOut };
  std::vector<View> views = {in[0], in[1].Broadcast(out.shape),
                             in[2].Broadcast(out.shape), out};
  const int width = std::ranges::all_of(views, HasVectors) ? kVectorWidth : 1;
  for (View& view : views) {
    view.shape.back() /= width;
    view.strides.back() *= width;
  }
  const Lines lines(views, {out.rank() - 1});
  KernelWriter k = s.NewKernel();
  Team team(k, lines, /*parts=*/1, width);
  const auto load = [&](int view, const Codes& offsets) {
    return LoadVector(k, team.pointer(view), offsets[view], width);
  };
  const Code count = k.Float(static_cast<double>(out.shape.back()));
  const Code sum = team.Combine(ReduceKind::kSum, [&](const Codes& offsets) {
    return absl::StrJoin(load(kX, offsets), " + ");
  });
  const Code mean = k.Let("float", sum, " / ", count);
  const auto centred = [&](const Codes& offsets) {
    Codes values = load(kX, offsets);
    for (Code& value : values) value = k.Let("float", value, " - ", mean);
    return values;
  };
  const Code squares =
      team.Combine(ReduceKind::kSum, [&](const Codes& offsets) {
        Codes values = centred(offsets);
        for (Code& value : values) value = absl::Substitute("$0 * $0", value);
        return absl::StrJoin(values, " + ");
      });
  const Code factor = k.Let("float", "1.0f / sqrt(", squares, " / ", count,
                            " + ", k.Float(op.epsilon), ")");
  team.ForEachTerm([&](const Codes& offsets) {
    Codes values = centred(offsets);
    const Codes scales = load(kScale, offsets);
    const Codes shifts = load(kShift, offsets);
    for (int i = 0; i < width; ++i) {
      values[i] = absl::Substitute("fma($0 * $1, $2, $3)", values[i], factor,
                                   scales[i], shifts[i]);
    }
    StoreVector(k, team.pointer(kOut), offsets[kOut], values);
  });
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
