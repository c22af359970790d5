# shellcheck shell=bash
# Installs what the scripts need, if it is missing.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_debian() {
    as_root apt-get update -qq
}

# Each argument is a Debian package and a program or a file from it, as PACKAGE:PROGRAM or PACKAGE:/PATH.
install_debian() {
    local missing=() pair
    for pair in "$@"; do
        [[ $pair == *:/* && -e ${pair#*:} ]] || command -v "${pair#*:}" >/dev/null || missing+=("${pair%:*}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install your system's equivalents of these Debian packages: ${missing[*]}" >&2
        return 1
    fi
    update_debian
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}

# Takes a program out of a Debian package under target/, since installing that would start a server.
unpack_debian() {
    local folder=$PWD/target/debian
    PATH=$PATH:$folder/usr/bin:$folder/usr/sbin
    command -v "$2" >/dev/null && return
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "$1" && dpkg -x "$1"_*.deb . && rm "$1"_*.deb) ||
        echo "$2 could not be fetched, so its test will skip it" >&2
}

# Installs the Python packages of scripts/python-tools.txt under target/, and puts their programs on the PATH.
install_python_tools() {
    local folder=$PWD/target/python wanted=scripts/python-tools.txt
    if ! cmp -s $wanted "$folder/installed"; then
        python3 -c 'import ensurepip' 2>/dev/null || install_debian python3-venv:ensurepip
        python3 -m venv "$folder"
        "$folder/bin/pip" install --quiet --disable-pip-version-check -r $wanted
        cp $wanted "$folder/installed"
    fi
    PATH=$folder/bin:$PATH
}

for component in rustfmt:fmt clippy:clippy; do
    cargo "${component#*:}" --version >/dev/null 2>&1 || rustup component add "${component%:*}"
done
