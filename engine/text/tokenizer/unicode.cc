#include "engine/text/tokenizer/unicode.h"

#include <unicode/brkiter.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"

namespace inferry::unicode {
namespace {

constexpr char32_t kEndOfAscii = 0x80;
// The versions of Unicode that the old tables have.
constexpr int kClassesVersion = 8;
constexpr int kNormalFormsVersion = 9;

uint32_t CategoryOf(char32_t code) {
  return U_GET_GC_MASK(static_cast<UChar32>(code));
}

bool IsKnownIn(int version, char32_t code) {
  UVersionInfo age;
  u_charAge(static_cast<UChar32>(code), age);
  return age[0] <= version;
}

// Unicode has since moved a few characters to another category.
uint32_t OldCategoryOf(char32_t code) {
  switch (code) {
    case 0x166D:
    case 0x111C9:
      return U_GC_PO_MASK;
    case 0x1734:
    case 0x1171E:
      return U_GC_MN_MASK;
    case 0x1885:
    case 0x1886:
      return U_GC_LO_MASK;
    case 0xA9BD:
      return U_GC_MC_MASK;
    default:
      return IsKnownIn(kClassesVersion, code) ? CategoryOf(code) : U_GC_CN_MASK;
  }
}

bool IsAscii(Word word) {
  return std::ranges::all_of(
      word, [](const Letter& letter) { return letter.code < kEndOfAscii; });
}

int CombiningClassOf(char32_t code) {
  const int combining = u_getCombiningClass(static_cast<UChar32>(code));
  return combining != 0 && IsKnownIn(kNormalFormsVersion, code) ? combining : 0;
}

absl::StatusOr<std::vector<LetterEdit>> Decompose(
    Word word, const icu::Normalizer2& tables) {
  std::vector<LetterEdit> edits;
  icu::UnicodeString parts;
  for (const Letter& letter : word) {
    if (tables.getDecomposition(static_cast<UChar32>(letter.code), parts) ==
            0 ||
        !IsKnownIn(kNormalFormsVersion, letter.code)) {
      edits.push_back({letter.code, 0});
      continue;
    }
    for (int32_t at = 0; at < parts.length(); at = parts.moveIndex32(at, 1))
      edits.push_back(
          {static_cast<char32_t>(parts.char32At(at)), at > 0 ? 1 : 0});
    RETURN_IF_ERROR(CheckGrowth(word.size(), edits.size()));
  }
  const auto class_of = [](const LetterEdit& edit) {
    return CombiningClassOf(edit.code);
  };
  for (auto begin = edits.begin(); begin != edits.end();) {
    const auto end = std::ranges::find(begin, edits.end(), 0, class_of);
    if (end - begin > 1) {
      // Marks of one class keep their order.
      std::vector<std::pair<int, size_t>> order;
      const std::vector<LetterEdit> marks(begin, end);
      order.reserve(marks.size());
      for (const LetterEdit& mark : marks)
        order.emplace_back(class_of(mark), order.size());
      std::ranges::sort(order);
      for (const auto& [mark_class, place] : order) *begin++ = marks[place];
    }
    begin = end == edits.end() ? end : end + 1;
  }
  return edits;
}

void Compose(const icu::Normalizer2& tables, std::vector<LetterEdit>& edits) {
  size_t kept = 0;
  std::optional<size_t> starter;
  int last_class = -1;  // Of what lies between the starter and the next letter.
  for (const LetterEdit edit : edits) {
    const int combining = CombiningClassOf(edit.code);
    if (starter && last_class < combining) {
      LetterEdit& base = edits[*starter];
      const UChar32 joined = tables.composePair(
          static_cast<UChar32>(base.code), static_cast<UChar32>(edit.code));
      if (joined >= 0 && IsKnownIn(kNormalFormsVersion, joined)) {
        base = {static_cast<char32_t>(joined), base.change + edit.change - 1};
        continue;
      }
    }
    if (combining == 0) starter = kept;
    last_class = combining == 0 ? -1 : combining;
    edits[kept++] = edit;
  }
  edits.resize(kept);
}

absl::Status StatusOf(UErrorCode error) {
  if (U_SUCCESS(error) != 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("ICU: ", u_errorName(error)));
}

}  // namespace

bool IsSpace(char32_t code) {
  return u_isUWhiteSpace(static_cast<UChar32>(code)) != 0;
}
bool IsLetter(char32_t code) { return (CategoryOf(code) & U_GC_L_MASK) != 0; }
bool IsNumber(char32_t code) { return (CategoryOf(code) & U_GC_N_MASK) != 0; }

bool IsOfWord(char32_t code) {
  return (CategoryOf(code) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) !=
             0 ||
         u_isUAlphabetic(static_cast<UChar32>(code)) != 0 ||
         u_hasBinaryProperty(static_cast<UChar32>(code), UCHAR_JOIN_CONTROL) !=
             0;
}

bool IsUnspaced(char32_t code) {
  const int32_t breaks =
      u_getIntPropertyValue(static_cast<UChar32>(code), UCHAR_LINE_BREAK);
  return breaks == U_LB_IDEOGRAPHIC || breaks == U_LB_COMPLEX_CONTEXT;
}

bool IsControl(char32_t code) {
  return (OldCategoryOf(code) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) !=
         0;
}

bool IsPunctuation(char32_t code) {
  if (code < kEndOfAscii) return absl::ascii_ispunct(code);
  return (OldCategoryOf(code) & U_GC_P_MASK) != 0;
}

bool IsNonspacingMark(char32_t code) {
  return code >= kEndOfAscii && OldCategoryOf(code) == U_GC_MN_MASK;
}

bool IsMark(char32_t code) {
  return (CategoryOf(code) & U_GC_M_MASK) != 0 &&
         IsKnownIn(kNormalFormsVersion, code);
}

Letters Lowercase(Word word) {
  constexpr char32_t kDottedI = 0x130;
  constexpr char32_t kDotAbove = 0x307;
  Letters lower;
  lower.reserve(word.size());
  for (const auto [code, begin, end] : word) {
    lower.push_back(
        {static_cast<char32_t>(u_tolower(static_cast<UChar32>(code))), begin,
         end});
    // The one letter that becomes two.
    if (code == kDottedI) lower.push_back({kDotAbove, begin, end});
  }
  return lower;
}

absl::StatusOr<Letters> Normalize(Word word, NormalForm form) {
  if (IsAscii(word)) return Letters(word.begin(), word.end());
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* const tables =
      form.is_compatible ? icu::Normalizer2::getNFKCInstance(error)
                         : icu::Normalizer2::getNFCInstance(error);
  RETURN_IF_ERROR(StatusOf(error));
  ASSIGN_OR_RETURN(std::vector<LetterEdit> edits, Decompose(word, *tables));
  if (form.composes) Compose(*tables, edits);
  return ApplyEdits(word, edits);
}

absl::StatusOr<std::vector<size_t>> GraphemeEnds(Word word) {
  // Making one takes longer than most texts do.
  thread_local std::unique_ptr<icu::BreakIterator> breaks;
  if (breaks == nullptr) {
    UErrorCode error = U_ZERO_ERROR;
    breaks.reset(icu::BreakIterator::createCharacterInstance(
        icu::Locale::getRoot(), error));
    RETURN_IF_ERROR(StatusOf(error));
  }
  icu::UnicodeString text;
  for (const Letter& letter : word)
    text.append(static_cast<UChar32>(letter.code));
  breaks->setText(text);
  std::vector<size_t> ends;
  size_t letters = 0;
  for (int32_t begin = 0, end = breaks->next(); end != icu::BreakIterator::DONE;
       begin = end, end = breaks->next())
    ends.push_back(letters += text.countChar32(begin, end - begin));
  return ends;
}

}  // namespace inferry::unicode
