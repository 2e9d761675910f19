#include "text/text_file.h"

#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/unistr.h>

#include "base/console.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace longskim {
namespace {

constexpr int64_t kMaxBytes = 512 << 20;  // ICU's lengths are 32-bit, and UTF-8 may be longer
constexpr char16_t kByteOrderMark = u'\uFEFF';

// `context` points to a pointer to the count, since ICU treats it as constant.
void replace_and_count(const void* context, UConverterToUnicodeArgs* args, const char*, int32_t,
                       UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;  // news of the converter's life, not of the text
  ++**static_cast<int64_t* const*>(context);
  *status = U_ZERO_ERROR;
  ucnv_cbToUWriteUChars(args, u"\uFFFD", 1, 0, status);
}

void drop_returns_before_newlines(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
}

}  // namespace

std::optional<DecodedText> decode_if_text(std::string_view bytes, std::string_view name) {
  if (bytes.empty()) return DecodedText{};
  if (bytes.size() > kMaxBytes) {
    throw BadInput("{}: found {}, expected at most {}", name, format_bytes(bytes.size()),
                   format_bytes(kMaxBytes));
  }
  const auto size = static_cast<int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  const char* const marked = ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status);
  // ICU also takes the plain text "+/v8" for a mark, that of UTF-7.
  const char* const encoding = marked && marked != std::string_view("UTF-7") ? marked : "UTF-8";

  int64_t replaced = 0;
  int64_t* const counter = &replaced;
  const icu::LocalUConverterPointer converter(ucnv_open(encoding, &status));
  ucnv_setToUCallBack(converter.getAlias(), replace_and_count, &counter, nullptr, nullptr, &status);
  const icu::UnicodeString utf16(bytes.data(), size, converter.getAlias(), status);
  if (U_FAILURE(status)) {
    throw BadInput("{}: cannot decode it as {} ({}). Save it as UTF-8.", name, encoding,
                   u_errorName(status));
  }
  if (utf16.indexOf(u'\0') >= 0) return std::nullopt;

  DecodedText decoded;
  utf16.tempSubString(utf16.charAt(0) == kByteOrderMark ? 1 : 0).toUTF8String(decoded.text);
  drop_returns_before_newlines(decoded.text);
  if (replaced > 0) {
    decoded.warning = fmt::format(
        "{}: not valid {} in {} {}, read as U+FFFD. If it has another encoding, save it as UTF-8.",
        name, encoding, replaced, replaced == 1 ? "place" : "places");
  }
  return decoded;
}

DecodedText decode_text(std::string_view bytes, std::string_view name) {
  if (std::optional<DecodedText> decoded = decode_if_text(bytes, name)) return std::move(*decoded);
  throw BadInput(
      "{}: found NUL bytes, expected text. It is binary, or UTF-16 with no byte order mark. "
      "Convert it to UTF-8 text.",
      name);
}

std::string read_text_file(const std::filesystem::path& path) {
  DecodedText decoded = decode_text(read_file(path, 64 << 20), path.string());
  if (decoded.warning) notice(*decoded.warning);
  return std::move(decoded.text);
}

}  // namespace longskim
