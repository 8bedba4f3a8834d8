#include "engine/text/tokenizer/framing.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/text/tokenizer/piece_trie.h"

namespace inferry {
namespace {

constexpr size_t kMaxSlots = 64;

// How many tokens each of two texts keeps.
std::pair<size_t, size_t> ShareRoom(size_t first, size_t second, size_t room) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter)
                        : std::pair(shorter, room - shorter);
}

}  // namespace

absl::StatusOr<Framing> Framing::Read(const Json& json) {
  Framing framing;
  if (!json.is_null()) RETURN_IF_ERROR(framing.Add(json));
  return framing;
}

absl::Status Framing::Add(const Json& json) {
  const std::string type = json["type"].String();
  if (type == "Sequence") {
    for (const Json& item : json["processors"].Items())
      RETURN_IF_ERROR(Add(item));
    return absl::OkStatus();
  }
  if (type == "ByteLevel" || type == "RobertaProcessing") {
    trims_offsets_ = json["trim_offsets"].Bool(true);
    keeps_first_space_ = json["add_prefix_space"].Bool(true);
    if (type == "ByteLevel") return absl::OkStatus();
  }
  if (!names_.empty())
    return Unsupported(json.key_path(), " adds special tokens a second time");
  if (type == "BertProcessing" || type == "RobertaProcessing")
    return ReadClassic(json, type == "RobertaProcessing");
  if (type != "TemplateProcessing")
    return Unsupported(json.key_path(), " has the type \"", type,
                       "\", which is not supported");
  ASSIGN_OR_RETURN(single_,
                   ReadTemplate(json["single"], json["special_tokens"], false));
  ASSIGN_OR_RETURN(pair_,
                   ReadTemplate(json["pair"], json["special_tokens"], true));
  return absl::OkStatus();
}

absl::Status Framing::ReadClassic(const Json& json, bool is_roberta) {
  const auto read = [&](const char* key) -> absl::StatusOr<Slot> {
    const std::vector<Json> parts = json[key].Items();
    if (parts.size() != 2)
      return Invalid(json[key].key_path(), " must be a token and its id");
    ASSIGN_OR_RETURN(const int32_t id, ReadTokenId(parts[1]));
    names_[id] = parts[0].String();
    return Slot{.id = id};
  };
  ASSIGN_OR_RETURN(const Slot start, read("cls"));
  ASSIGN_OR_RETURN(const Slot end, read("sep"));
  single_ = pair_ = {start, {Slot::kFirst}, end};
  if (is_roberta) pair_.push_back(end);
  const uint8_t type = is_roberta ? 0 : 1;
  pair_.insert(pair_.end(),
               {{Slot::kSecond, type}, {Slot::kSpecial, type, end.id}});
  return absl::OkStatus();
}

absl::StatusOr<Framing::Template> Framing::ReadTemplate(const Json& slots,
                                                        const Json& specials,
                                                        bool of_pair) {
  Template made;
  for (const Json& slot : slots.Items()) {
    const bool is_special = slot["Sequence"].is_null();
    const Json part = slot[is_special ? "SpecialToken" : "Sequence"];
    const std::string name = part["id"].String();
    const int64_t stated_type = part["type_id"].Int(0);
    if (!std::in_range<uint8_t>(stated_type))
      return Invalid(part.key_path(), ".type_id must be from 0 to 255");
    const auto type = static_cast<uint8_t>(stated_type);
    if (!is_special) {
      made.push_back({name == "A" ? Slot::kFirst : Slot::kSecond, type});
      continue;
    }
    const std::vector<Json> ids = specials[name]["ids"].Items();
    if (ids.empty())
      return Invalid(specials.key_path(), " lacks \"", name, "\"");
    if (made.size() + ids.size() > kMaxSlots)
      return Invalid(slots.key_path(), " may have ", kMaxSlots, " tokens");
    for (const Json& stated : ids) {
      ASSIGN_OR_RETURN(const int32_t id, ReadTokenId(stated));
      names_[id] = name;
      made.push_back({Slot::kSpecial, type, id});
    }
  }
  if (std::ranges::count(made, Slot::kFirst, &Slot::kind) != 1 ||
      std::ranges::count(made, Slot::kSecond, &Slot::kind) != (of_pair ? 1 : 0))
    return Invalid(slots.key_path(), " must hold each of its texts once");
  return made;
}

size_t Framing::FrameSize(bool of_pair) const {
  return of_pair ? pair_.size() - 2 : single_.size() - 1;
}

FramedTokens Framing::Frame(TokenSpan first, std::optional<TokenSpan> second,
                            const TokenLimit& limit) const {
  const TokenSpan other = second.value_or(TokenSpan());
  const size_t room =
      limit.most - std::min(FrameSize(second.has_value()), limit.most);
  const auto [of_first, of_second] =
      ShareRoom(first.size(), other.size(), room);
  FramedTokens framed = {.is_truncated = first.size() + other.size() > room};
  for (const Slot& slot : second ? pair_ : single_) {
    if (slot.kind == Slot::kSpecial) {
      framed.tokens.push_back(
          {.id = slot.id, .type = slot.type, .is_of_frame = true});
      continue;
    }
    const TokenSpan all = slot.kind == Slot::kFirst ? first : other;
    const size_t count = slot.kind == Slot::kFirst ? of_first : of_second;
    for (const TextToken& token :
         limit.cuts_start ? all.last(count) : all.first(count))
      framed.tokens.emplace_back(token).type = slot.type;
  }
  return framed;
}

std::optional<TokenSpan> Framing::Inside(TokenSpan tokens) const {
  const size_t size = FrameSize(/*of_pair=*/false);
  if (size == 0 || tokens.size() < size) return std::nullopt;
  const std::span<const Slot> slots = single_;
  const size_t before =
      std::ranges::find(slots, Slot::kFirst, &Slot::kind) - slots.begin();
  const auto agree = [](std::span<const Slot> wanted, TokenSpan given) {
    return std::ranges::equal(wanted, given, {}, &Slot::id, &TextToken::id);
  };
  if (!agree(slots.first(before), tokens.first(before)) ||
      !agree(slots.last(size - before), tokens.last(size - before)))
    return std::nullopt;
  return tokens.subspan(before, tokens.size() - size);
}

}  // namespace inferry
