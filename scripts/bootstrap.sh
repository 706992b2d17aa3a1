# shellcheck shell=bash
# Sourced by the scripts beside it. It prints only to stderr, since `modelyard mcp` owns stdout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
python_version=$(<"$root/.python-version")
PATH=$PATH:$tools/uv/bin:$tools/conda/bin:$tools/usr/bin:$tools/usr/sbin

have() { command -v "$1" >/dev/null; }

say() { echo "==> $*" >&2; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

need_uv() {
    have uv && return
    have python3 || fail "python3 is missing; install Python $python_version, or uv"
    say "Installing uv in $tools/uv"
    # The outer pip does the work, because Debian's Python can lack ensurepip.
    python3 -m venv --without-pip "$tools/uv" >&2
    python3 -m pip --python "$tools/uv/bin/python" install --quiet uv >&2 ||
        fail "pip could not install uv; put uv on PATH, or upgrade pip to 22.3 or later"
}

sync_environment() {
    need_uv
    # uv finds the Python that .python-version names, or else downloads it.
    VIRTUAL_ENV='' UV_PROJECT_ENVIRONMENT=$root/.venv uv sync --project "$root" --locked "$@" >&2 &&
        return
    uv python find --project "$root" "$python_version" &>/dev/null ||
        fail "Modelyard needs Python $python_version, which uv could neither find nor download." \
            "Install it, or upgrade uv, and run this again"
    exit 1
}

can_use_apt() { have apt-get && { [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null; }; }

apt_get() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [ "$(id -u)" = 0 ] || apt=(sudo -n "${apt[@]}")
    "${apt[@]}" "$@" >&2
}

apt_update() {
    [ -z "${apt_is_updated:-}" ] || return 0
    apt_is_updated=yes
    # One unreachable source must not stop an install from the others.
    apt_get update || say "apt-get update failed; using the package lists at hand"
}

apt_install() {
    say "Installing $* with apt"
    apt_update
    apt_get install --yes --no-install-recommends "$@"
}

# Take one program out of a package, without installing the rest.
apt_unpack() (
    local program=$1 package=$2 folder=usr/${3:-bin} download
    say "Unpacking $program from the package $package into $tools/$folder"
    mkdir -p "$tools"
    download=$(mktemp -d)
    trap 'rm -r "$download"' EXIT
    cd "$download" && apt-get -qq download "$package" >&2
    dpkg-deb --fsys-tarfile ./*.deb | tar -x -C "$tools" "./$folder/$program"
)

conda_program() {
    command -v micromamba || command -v mamba || command -v conda
}

conda_install() {
    local prefix=$1 action=create
    shift
    [ -d "$prefix/conda-meta" ] && action=install
    say "Installing $* from conda-forge in $prefix"
    "$(conda_program)" "$action" --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "$@" >&2
}
