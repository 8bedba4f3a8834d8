// Attention within sequences that lie end to end. A thread takes one head of
// one query through its keys, rescaling its sums as larger scores come, so that
// no scores are stored. Neighbouring threads read the same keys.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"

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

}  // namespace

void AttendPacked(Script& s, const op::Attention& op, std::span<const View> in,
                  const View& out) {
  CheckOffsets(s, in);
  const int64_t sequences = in[kKeyOffsets].size() - 1;
  if (sequences < 1) return;
  const int64_t depth = out.shape[1] / op.heads;
  KernelWriter k = s.NewKernel();
  const Codes at = k.Coordinates(k.EachOf(op.heads * out.shape[0]),
                                 {op.heads, out.shape[0]});
  const Code& row = at[1];
  const Pointer query_offsets = k.Buffer(in[kQueryOffsets]);
  const Pointer key_offsets = k.Buffer(in[kKeyOffsets]);
  const Code sequence = SequenceOf(k, query_offsets, sequences, row);
  // Bad offsets fail the run, but must not be followed meanwhile.
  const auto within = [&](const Code& offset, const Code& most) {
    const Code value = k.Let("long", offset);
    return k.Let(
        "int", Substitute("$0 < 0 ? 0 : $0 > $1 ? $1 : (int)$0", value, most));
  };
  const Code key_count = k.Int(in[kKeys].shape[0]);
  const Code start = within(key_offsets.Load(sequence), key_count);
  const Code length =
      k.Let("int", within(key_offsets.Load(sequence + " + 1"), key_count),
            " - ", start);
  const Code position =
      k.Let("int", row, " - ", within(query_offsets.Load(sequence), row));
  const Code reach = k.Int(std::min(op.reach, in[kKeys].shape[0]));
  const Code width = k.Int(out.shape[1]);
  // The depth is written out, so that a head's values stay in registers.
  const auto for_depth = [&](const Code& line) {
    k.Line("#pragma unroll");
    k.Line("for (int d = 0; d < ", depth, "; ++d) ", line);
  };
  const auto head_of = [&](const Code& token) {
    return k.Let("int", Substitute("($0) * $1 + $2 * $3", token, width, at[0],
                                   depth)) +
           " + d";
  };
  const Code own = head_of(row);
  k.Line(Substitute("float query[$0], sums[$0];", depth));
  for_depth(Substitute("{ query[d] = $0; sums[d] = 0.0f; }",
                       k.Buffer(in[kQueries]).Load(own)));
  const Code largest = k.Let("float", "-INFINITE");
  const Code total = k.Let("float", "0.0f");

  const Code key = k.Loop(
      k.Let("int", Substitute("min($0 + $1 + 1, $2)", position, reach, length)),
      k.Let("int", Substitute("max($0 - $1, 0)", position, reach)));
  const Code other = head_of(start + " + " + key);
  const Code score = k.Let("float", "0.0f");
  for_depth(Substitute("$0 = fma(query[d], $1, $0);", score,
                       k.Buffer(in[kKeys]).Load(other)));
  k.Line(score, " *= ", k.Float(1 / std::sqrt(depth)), ";");
  if (in.size() > kBias) {
    const Code farthest = k.Int(in[kBias].shape[1] / 2);
    k.Line(score, " += ",
           k.Buffer(in[kBias]).Load(
               Substitute("$0 * (2 * $1 + 1) + $1 + min(max($2 - $3, -$1), $1)",
                          at[0], farthest, key, position)),
           ";");
  }
  k.Line("if (", score, " == -INFINITE) continue;");
  const Code peak = k.Let("float", "larger(", largest, ", ", score, ")");
  const Code shrink = k.Let("float", "exp(", largest, " - ", peak, ")");
  const Code weight = k.Let("float", "exp(", score, " - ", peak, ")");
  k.Line(Substitute("$0 = $1; $2 = fma($2, $3, $4);", largest, peak, total,
                    shrink, weight));
  for_depth(Substitute("sums[d] = fma(sums[d], $0, $1 * $2);", shrink, weight,
                       k.Buffer(in[kValues]).Load(other)));
  k.Close();

  for_depth(Substitute("$0[$1] = $2;", k.Buffer(out).name, own,
                       Encoded(out.dtype, "(sums[d] / " + total + ")")));
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
