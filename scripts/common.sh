# shellcheck shell=bash
# Shared by the scripts and .ci/run: installing what is missing, and building.
# All output goes to stderr and stdin is never read, since both belong to the program that runs afterwards.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
jobs=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

# GCC 12's leak checker misreads a library's thread-local block at certain addresses, and crashes: google/sanitizers#1322.
export ASAN_OPTIONS=intercept_tls_get_addr=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}

# Each need is KIND:NAME:DEBIAN_PACKAGE. KIND is `program`, `library` (as pkg-config names it), `header`, `python`,
# `file`, or `debian` for a package that other systems need not be asked for.
# shellcheck disable=SC2034 # the scripts that source this file use it
build_needs=(
    header:stdio.h:build-essential
    program:make:build-essential
    program:cmake:cmake
    program:pkg-config:pkg-config
    library:json-c:libjson-c-dev
    library:libpcre2-8:libpcre2-dev
    library:libutf8proc:libutf8proc-dev
    library:kissfft-float:libkissfft-dev
    library:zlib:zlib1g-dev
    library:sndfile:libsndfile1-dev
    library:soxr:libsoxr-dev
    library:libcurl:libcurl4-openssl-dev
    library:libcrypto:libssl-dev
    library:libedit:libedit-dev
    debian:ca-certificates:ca-certificates
)

# The server needs Linux, and Apple's OpenCL is not where Quern looks for one. Apple's compiler does not search
# Homebrew's headers by itself.
if [[ $(uname) != Darwin ]]; then
    build_needs+=(library:libmicrohttpd:libmicrohttpd-dev header:CL/cl.h:opencl-c-headers)
elif command -v brew >/dev/null; then
    CPATH=${CPATH:+$CPATH:}$(brew --prefix)/include
    export CPATH
fi

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Prints the first Python that has the module.
python_with() {
    local python
    for python in /usr/bin/python3 python3; do
        if "$python" -c "import $1" </dev/null &>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

is_present() {
    case $1 in
    program) command -v "$2" ;;
    library) pkg-config --exists "$2" ;;
    header) echo "#include <$2>" | ${CC:-cc} -E -x c - ;;
    python) python_with "$2" ;;
    file) [[ -e $2 ]] ;;
    debian) ! command -v dpkg-query || [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$2") == installed ]] ;;
    esac &>/dev/null
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output status=0
    output=$("$@" </dev/null 2>&1) || status=$?
    if ((status != 0)); then
        say "$output"
    fi
    return "$status"
}

install_packages() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive) answer
    say "Quern needs these packages, and will install them with apt-get: $*"
    if [[ -t 0 && -t 2 ]]; then
        read -r -p "Go ahead? [Y/n] " answer || answer=no
        [[ -z $answer || $answer == [Yy]* ]] || die "Nothing was installed."
    fi

    if (($(id -u) != 0)); then
        command -v sudo >/dev/null || die "There is no sudo. As root, run: apt-get install $*"
        as_root=(sudo "${as_root[@]}")
    fi
    # One broken source fails the update, and the others may still have the packages.
    quietly "${as_root[@]}" apt-get update || true
    quietly "${as_root[@]}" apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" ||
        die "The installation failed. As root, run: apt-get install $*"
}

# Says how to get Debian's packages with another system's package manager. Fails if it knows none that is here.
advise_packages() {
    local column command package row name names=() notes=()
    if command -v dnf >/dev/null; then
        column=1 command="sudo dnf install"
    elif command -v pacman >/dev/null; then
        column=2 command="sudo pacman -S --needed"
    elif [[ $(uname) == Darwin ]]; then
        column=3 command="brew install"
    else
        return 1
    fi

    for package in "$@"; do
        name="+the like of Debian's $package"
        while IFS='|' read -ra row; do
            [[ ${row[0]-} != "$package" ]] || name=${row[column]}
        done <"$root/scripts/packages.txt"
        if [[ $name != +* ]]; then
            names+=("$name")
        elif [[ "${notes[*]-}" != *"${name#+}"* ]]; then
            notes+=("${name#+}")
        fi
    done
    say "Install them, then try again:"
    ((${#names[@]} == 0)) || say "  $command ${names[*]}"
    ((${#notes[@]} == 0)) || printf '  %s\n' "${notes[@]}" >&2
}

# install_missing NEED...
install_missing() {
    local need kind name package names=() packages=()
    for need in "$@"; do
        IFS=: read -r kind name package <<<"$need"
        if ! is_present "$kind" "$name"; then
            names+=("${name/stdio.h/a C compiler}")
            [[ " ${packages[*]-} " == *" $package "* ]] || packages+=("$package")
        fi
    done

    if ((${#packages[@]} == 0)); then
        return
    fi
    if ! command -v apt-get >/dev/null; then
        say "Quern needs these, with their development files:"
        printf '  %s\n' "${names[@]}" >&2
        advise_packages "${packages[@]}" ||
            say "Install them with your package manager, then try again. On Debian they are: ${packages[*]}"
        exit 1
    fi
    install_packages "${packages[@]}"
}

build_folder() {
    if [[ $1 == release ]]; then
        echo "$root/build"
    else
        echo "$root/build-$1"
    fi
}

# Whether the folder was configured, and for this checkout: CMake refuses one that was moved or copied.
is_configured() {
    local source
    source=$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$1/CMakeCache.txt" 2>/dev/null) || return 1
    [[ $source -ef $root && (-f $1/Makefile || -f $1/build.ninja) ]]
}

# configure PRESET [CMAKE_OPTION...]
configure() {
    local folder
    folder=$(build_folder "$1")
    is_configured "$folder" || rm -f "$folder/CMakeCache.txt"
    quietly cmake -S "$root" --preset "$@" || die "CMake could not set up $folder."
}

# build PRESET [TARGET...]
build() {
    local folder
    folder=$(build_folder "$1")
    shift
    quietly cmake --build "$folder" --parallel "$jobs" ${1:+--target "$@"} || die "The build failed."
}

# The public test files, if they are beside the checkout and no other folder was named.
find_test_data() {
    if [[ -n ${QUERN_TEST_DATA:-} ]]; then
        QUERN_TEST_DATA=$(cd "$QUERN_TEST_DATA" && pwd)
    elif [[ -d $root/../shared/data ]]; then
        QUERN_TEST_DATA=$(cd "$root/../shared/data" && pwd)
    fi
    export QUERN_TEST_DATA=${QUERN_TEST_DATA:-}
}

# unit_tests PRESET [CTEST_OPTION...]. ctest counts a cmocka program as passed even if it skipped tests.
unit_tests() {
    local folder skipped
    folder=$(build_folder "$1")
    shift
    ctest --test-dir "$folder" --parallel "$jobs" --output-on-failure --no-tests=error "$@" </dev/null || return

    skipped=$(sed -n 's/^\[  SKIPPED \] \([[:alpha:]_].*\)/  \1/p' "$folder/Testing/Temporary/LastTest.log" | sort -u)
    if [[ -n $skipped ]]; then
        say "These unit tests were skipped:"
        say "$skipped"
        [[ ${QUERN_NO_SKIPS:-} != 1 ]]
    fi
}
