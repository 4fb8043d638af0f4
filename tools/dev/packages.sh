# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that each task of ./dev needs.

build_packages=(cmake ninja-build g++ libboost-dev libcli11-dev libdeflate-dev libdw-dev
  libibverbs-dev libnl-route-3-dev librdmacm-dev nlohmann-json3-dev valgrind)
# netbase writes /etc/hosts where there is none, so that "localhost" resolves.
demo_packages=(ibverbs-utils netbase perftest)
test_packages=("${demo_packages[@]}" binutils doctest-dev librapidcheck-dev
  fio gdb gzip hwloc-nox infiniband-diags iproute2 libfabric-bin libopenmpi-dev libxml2-utils
  man-db mpich openmpi-bin procps
  python3-jsonschema python3-pytest python3-pyverbs qperf rdmacm-utils ucx-utils util-linux zsh)
slow_packages=(ceph-common ceph-mon ceph-osd chromium clang dpkg-dev file git libclang-rt-dev
  libgloo-dev qemu-system-x86 tshark)
interop_packages=(busybox-static ibverbs-providers kmod qemu-system-x86 socat tshark)
lint_packages=(clang-format git mypy shellcheck)

is_installed() { dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed; }

is_offered() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    sudo "$@"
  fi
}

# need PACKAGE...
need() {
  local package missing=() offered=()
  if ! command -v apt-get >/dev/null; then
    echo "dev: this is not Debian or Ubuntu; you will need the equivalents of: $*" >&2
    return
  fi
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "dev: there is no sudo; as root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi

  echo "dev: installing ${missing[*]}" >&2
  as_root apt-get update -qq || echo "dev: going on with the package lists as they are" >&2
  for package in "${missing[@]}"; do
    if is_offered "$package"; then
      offered+=("$package")
    else
      echo "dev: this distribution has no $package; going on without it" >&2
    fi
  done
  ((${#offered[@]})) || return 0
  # Container images leave out /usr/share/doc, which is where rdma-core's test suite is.
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 \
    -o 'DPkg::Options::=--path-include=/usr/share/doc/rdma-core*' "${offered[@]}"
}

# from_conda_forge NAME SPECIFICATION: prints the prefix in which it is installed.
from_conda_forge() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/shadowverbs/$1
  [[ -d $prefix/bin ]] || micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$2" >&2
  echo "$prefix"
}
