#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages of one group, if any is missing.
set -euo pipefail

case "${1:-}" in
  build) packages=(g++ cmake ninja-build pkg-config ca-certificates libcli11-dev libcurl4-openssl-dev
                   libedit-dev libfmt-dev libgit2-dev libgmock-dev libhwloc-dev libicu-dev libssl-dev
                   libbenchmark-dev libboost-dev libxxhash-dev nlohmann-json3-dev) ;;
  python) packages=(python3-dev python3-venv git) ;;
  mpi) packages=(libopenmpi-dev openmpi-bin iproute2) ;;
  lint) packages=(clang-format-14 clang-tidy-22) ;;
  fuzz) packages=(clang-14 libclang-rt-14-dev llvm-14) ;;
  browser) packages=(chromium chromium-driver) ;;
  arm) packages=(g++-aarch64-linux-gnu qemu-user googletest libfmt-dev) ;;
  *) echo "usage: $0 build|python|mpi|lint|fuzz|browser|arm" >&2; exit 2 ;;
esac

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. Install its counterparts of: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
    missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}"
