// Attention within sequences that lie end to end. A few threads share the keys
// for one head of one query. Each rescales its sums as larger scores come, so
// that no scores are stored. Neighbouring threads read the same keys.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/backends/gpu/kernels/vectors.h"

namespace inferry::gpu {
namespace {

using absl::Substitute;
using enum op::Attention::Operand;

// Leaves a fault unless each list rises from 0 to its number of rows, and no
// sequence has more queries than keys.
void CheckOffsets(Script& s, std::span<const View> in) {
  const int64_t count = in[kKeyOffsets].size();
  KernelWriter k = s.NewKernel();
  const Code at = k.EachOf(count);
  const Code is_last = k.Let("int", at, " + 1 == ", k.Int(count));
  const Code is_bad = k.Let("int", "0");
  const auto length_in = [&](const View& offsets, const View& rows) {
    const Pointer list = k.Buffer(offsets);
    const Code start = k.Let("long", list.Load(at));
    const Code end =
        k.Let("long", is_last, " ? ", start, " : ", list.Load(at + " + 1"));
    k.Line(Substitute(
        "$0 |= $1 < 0 || $2 < $1 || ($3 == 0 && $1 != 0) || ($4 && $1 != $5);",
        is_bad, start, end, at, is_last, k.Int(rows.shape[0])));
    return k.Let("long", is_bad, " ? 0 : ", end, " - ", start);
  };
  const Code queries = length_in(in[kQueryOffsets], in[kQueries]);
  const Code keys = length_in(in[kKeyOffsets], in[kKeys]);
  const int64_t beyond = in[kKeys].shape[0] + 1;
  const Code fault = k.Buffer(s.Fault(beyond)).name;
  k.Line(Substitute("if ($0 || $1 > $2) $3[0] = $4;", is_bad, queries, keys,
                    fault, k.Int(beyond)));
  s.Run(std::move(k));
}

// The last sequence that starts at `row` or before.
Code SequenceOf(KernelWriter& k, const Pointer& offsets, int64_t sequences,
                const Code& row) {
  Code low = k.Let("int", "0");
  const Code high = k.Let("int", k.Int(sequences));
  k.Line(
      Substitute("while ($1 - $0 > 1) { int middle = ($0 + $1) / 2; if ($2 <= "
                 "$3) $0 = middle; else $1 = middle; }",
                 low, high, offsets.Load("middle"), row));
  return low;
}

// A softmax over some of a query's keys, applied to their values.
struct Partial {
  Code largest;  // Of the scores.
  Code total;    // Of the weights, each exp(score - largest).
  Codes sums;    // Of the weighted values.
};

// Writes the kernel. A group takes some items, each one head of one query, with
// several threads for each: a lone text would otherwise leave a GPU idle.
class Attender {
 public:
  Attender(KernelWriter& k, const op::Attention& op, std::span<const View> in,
           const View& out)
      : k_(k),
        op_(op),
        in_(in),
        out_(out),
        depth_(out.shape[1] / op.heads),
        width_(depth_ % kVectorWidth == 0 &&
                       std::ranges::all_of(in.first(kValues + 1), HasVectors)
                   ? kVectorWidth
                   : 1),
        shares_(std::min(kMostShares, k.group_size())),
        items_(k.group_size() / shares_) {
    k.SetGroups(CeilDiv(op.heads * out.shape[0], items_));
    item_ = k.Let("int", "(int)(THREAD_ID % ", items_, "u)");
  }

  void Write() { StoreResults(Normalized(AttendToShare())); }

 private:
  static constexpr int kMostShares = 8;
  static constexpr int kRowPadding = 4;

  struct Item {
    Code is_real;  // A spare one does no work, but must reach every barrier.
    Code head;
    Code row;
  };

  Item ItemAt(const Code& place) {
    const Code number =
        k_.Let("uint", "GROUP_ID * ", items_, "u + (uint)", place);
    const Code is_real =
        k_.Let("int", number, " < (uint)", k_.Int(op_.heads * out_.shape[0]));
    const Codes at =
        k_.Coordinates(k_.Let("int", is_real, " ? (int)", number, " : 0"),
                       {op_.heads, out_.shape[0]});
    return {is_real, at[0], at[1]};
  }

  Code OffsetOf(const Code& row, const Code& head) {
    return k_.Let("int", Substitute("($0) * $1 + $2 * $3", row,
                                    k_.Int(out_.shape[1]), head, depth_));
  }

  // The depth is written out, so that a head's values stay in registers.
  void ForDepth(const View& view, const Code& offset,
                absl::FunctionRef<void(int d, const Code& value)> body) {
    const Pointer pointer = k_.Buffer(view);
    for (int d = 0; d < depth_;) {
      for (const Code& value :
           LoadVector(k_, pointer, absl::StrCat(offset, " + ", d), width_))
        body(d++, value);
    }
  }

  // Bad offsets fail the run, but must not be followed meanwhile.
  Code Within(const Code& offset, const Code& most) {
    const Code value = k_.Let("long", offset);
    return k_.Let(
        "int", Substitute("$0 < 0 ? 0 : $0 > $1 ? $1 : (int)$0", value, most));
  }

  Code ScoreOf(const Codes& query, const Code& key_offset) {
    // Separate sums do not wait for one another.
    const Codes parts = k_.Floats(width_, "0.0f");
    ForDepth(in_[kKeys], key_offset, [&](int d, const Code& value) {
      k_.Line(Substitute("$0 = fma($1, $2, $0);", parts[d % width_], query[d],
                         value));
    });
    return k_.Let("float", "(", absl::StrJoin(parts, " + "), ") * ",
                  k_.Float(1 / std::sqrt(depth_)));
  }

  void Include(const Partial& to, const Code& score, const Code& value_offset) {
    const Code peak = k_.Let("float", "larger(", to.largest, ", ", score, ")");
    const Code shrink = k_.Let("float", "exp(", to.largest, " - ", peak, ")");
    const Code weight = k_.Let("float", "exp(", score, " - ", peak, ")");
    k_.Line(Substitute("$0 = $1; $2 = fma($2, $3, $4);", to.largest, peak,
                       to.total, shrink, weight));
    ForDepth(in_[kValues], value_offset, [&](int d, const Code& value) {
      k_.Line(Substitute("$0 = fma($0, $1, $2 * $3);", to.sums[d], shrink,
                         weight, value));
    });
  }

  Partial AttendToShare() {
    const Item own = ItemAt(item_);
    const Pointer query_offsets = k_.Buffer(in_[kQueryOffsets]);
    const Pointer key_offsets = k_.Buffer(in_[kKeyOffsets]);
    const Code sequence =
        SequenceOf(k_, query_offsets, in_[kKeyOffsets].size() - 1, own.row);
    const Code key_count = k_.Int(in_[kKeys].shape[0]);
    const Code start = Within(key_offsets.Load(sequence), key_count);
    const Code end = Within(key_offsets.Load(sequence + " + 1"), key_count);
    const Code position = k_.Let("int", own.row, " - ",
                                 Within(query_offsets.Load(sequence), own.row));
    const Code reach = k_.Int(std::min(op_.reach, in_[kKeys].shape[0]));
    const Code first =
        k_.Let("int", Substitute("max($0 - $1, 0) + (int)(THREAD_ID / $2u)",
                                 position, reach, items_));
    const Code limit =
        k_.Let("int", Substitute("$0 ? max(min($1 + $2 + 1, $3 - $4), 0) : 0",
                                 own.is_real, position, reach, end, start));

    Codes query;
    ForDepth(in_[kQueries], OffsetOf(own.row, own.head),
             [&](int, const Code& x) { query.push_back(k_.Let("float", x)); });
    Partial partial = {k_.Let("float", "-INFINITE"), k_.Let("float", "0.0f"),
                       k_.Floats(depth_, "0.0f")};
    const Code key = k_.Loop(limit, first, shares_);
    const Code offset = OffsetOf(start + " + " + key, own.head);
    const Code score = ScoreOf(query, offset);
    if (in_.size() > kBias) {
      const Code farthest = k_.Int(in_[kBias].shape[1] / 2);
      const Code entry =
          Substitute("$0 * (2 * $1 + 1) + $1 + min(max($2 - $3, -$1), $1)",
                     own.head, farthest, key, position);
      k_.Line(score, " += ", k_.Buffer(in_[kBias]).Load(entry), ";");
    }
    k_.Line("if (", score, " == -INFINITE) continue;");
    Include(partial, score, offset);
    k_.Close();
    return partial;
  }

  // Shared memory has a row for each of several values, with a place for each
  // thread. The rows are padded, so that a column lies in several banks.
  int pitch() const { return k_.group_size() + kRowPadding; }

  // What each of an item's threads has put in a row.
  Codes SharedBy(const Code& item, const Code& row) const {
    Codes values;
    for (int share = 0; share < shares_; ++share) {
      values.push_back(Substitute("shared[$0 * $1 + $2 + $3]", row, pitch(),
                                  share * items_, item));
    }
    return values;
  }

  // The sums, scaled so that those of an item's threads add up to its result.
  Codes Normalized(const Partial& partial) {
    k_.Line("SHARED float shared[", shares_ * pitch(), "];");
    const auto combine = [&](const Code& own, const char* pattern) {
      k_.Line("shared[THREAD_ID] = ", own, ";");
      k_.Line("BARRIER();");
      const Codes all = SharedBy(item_, "0");
      Code result = k_.Let("float", all[0]);
      for (const Code& other : std::span(all).subspan(1))
        k_.Line(result, " = ", Substitute(pattern, result, other), ";");
      k_.Line("BARRIER();");
      return result;
    };
    const Code peak = combine(partial.largest, "larger($0, $1)");
    const Code scale =
        k_.Let("float", "exp(", partial.largest, " - ", peak, ")");
    const Code total = combine(partial.total + " * " + scale, "$0 + $1");
    k_.Line(scale, " /= ", total, ";");
    for (const Code& sum : partial.sums) k_.Line(sum, " *= ", scale, ";");
    return partial.sums;
  }

  // Here neighbouring threads take one item, so that they write side by side.
  void StoreResults(const Codes& sums) {
    const Code place = k_.Let("int", "(int)(THREAD_ID / ", shares_, "u)");
    const Code row = k_.Let("int", "(int)(THREAD_ID % ", shares_, "u)");
    const Item item = ItemAt(place);
    const Code offset = OffsetOf(item.row, item.head);
    const Pointer to = k_.Buffer(out_);
    for (int64_t d = 0; d < depth_; d += shares_) {
      const int64_t count = std::min<int64_t>(shares_, depth_ - d);
      for (int64_t i = 0; i < count; ++i)
        k_.Line("shared[", i * pitch(), " + THREAD_ID] = ", sums[d + i], ";");
      k_.Line("BARRIER();");
      k_.Line("if (", item.is_real, " && ", row, " < ", count, ")");
      k_.Store(to, absl::StrCat(offset, " + ", d, " + ", row),
               "(" + absl::StrJoin(SharedBy(place, row), " + ") + ")");
      k_.Line("BARRIER();");
    }
  }

  KernelWriter& k_;
  const op::Attention& op_;
  const std::span<const View> in_;
  const View& out_;
  const int64_t depth_;
  const int width_;   // Of a read.
  const int shares_;  // Threads for each item.
  const int items_;   // In a group.
  Code item_;         // This thread's, among those.
};

}  // namespace

void AttendPacked(Script& s, const op::Attention& op, std::span<const View> in,
                  const View& out) {
  CheckOffsets(s, in);
  if (in[kKeyOffsets].size() < 2) return;
  KernelWriter k = s.NewKernel();
  Attender(k, op, in, out).Write();
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
