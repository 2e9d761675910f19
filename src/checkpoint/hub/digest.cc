#include "checkpoint/hub/digest.h"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "checkpoint/hub/names.h"

namespace longskim::hub {
namespace {

class Digest {
 public:
  explicit Digest(const EVP_MD* kind) {
    if (!context_ || !EVP_DigestInit_ex(context_.get(), kind, nullptr)) {
      throw Error("OpenSSL does not offer {} here: check its configuration", EVP_MD_name(kind));
    }
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned count = 0;
    EVP_DigestFinal_ex(context_.get(), bytes.data(), &count);
    std::string hex;
    for (unsigned i = 0; i < count; ++i) hex += fmt::format("{:02x}", bytes[i]);
    return hex;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

std::string hash_file(const File& file, std::string_view like,
                      const std::function<void(int64_t)>& on_read) {
  Digest digest(is_sha1(like) ? EVP_sha1() : EVP_sha256());
  if (is_sha1(like)) digest.add(fmt::format("blob {}", file.size()) + '\0');
  file.read_in_blocks([&](std::string_view bytes) {
    digest.add(bytes);
    on_read(std::ssize(bytes));
  });
  return digest.finish();
}

std::string sha256(std::string_view bytes) {
  Digest digest(EVP_sha256());
  digest.add(bytes);
  return digest.finish();
}

}  // namespace longskim::hub
