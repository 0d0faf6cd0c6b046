#!/usr/bin/env bash
# Shared by ./dev and the scripts beside this one, which run from the project's root.

# Installs the Debian packages that are missing.
need() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing Debian packages: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

configure() {
  need g++ make cmake ninja-build ccache pkg-config libxtensor-dev libxtensor-blas-dev \
    libopenblas-pthread-dev libhwy-dev libtbb-dev nlohmann-json3-dev libzip-dev libhdf5-dev \
    libfmt-dev libcsv-dev zlib1g-dev libcli11-dev libopenmpi-dev openmpi-bin libgtest-dev \
    libbenchmark-dev libonnx-dev libprotobuf-dev
  cmake --preset "$1" >/dev/null
}

# build PRESET [TARGET...]
build() {
  configure "$1"
  ninja -C "build/$1" -j "$(nproc)" "${@:2}"
}
