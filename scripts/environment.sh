# Sourced by ./run and ./test. `ensure_environment FILE` makes .venv from those pinned
# requirements unless it is up to date, and puts it on PATH. The caller sets $root.

find_python() {
    for candidate in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "enginebench needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

ensure_environment() {
    local venv="$root/.venv" python wanted commit
    # An environment holds its own path, so a moved checkout needs a new one.
    if [ "$(cat "$venv/.made-for" 2>/dev/null)" != "$root" ] || ! "$venv/bin/python" -c '' 2>/dev/null; then
        python=$(find_python)
        if ! "$python" -m venv --clear "$venv"; then
            echo "Could not make $venv. On Debian or Ubuntu, install python3-venv." >&2
            return 1
        fi
        echo "$root" >"$venv/.made-for"
    fi
    wanted=$(cat "$root/$1" "$root/requirements.txt" "$root/requirements-build.txt" "$root/pyproject.toml" | cksum)
    if [ "$(cat "$venv/.$1" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing $1 into .venv. This takes a minute or two, once." >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            -r "$root/$1" -r "$root/requirements-build.txt" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps -e "$root" >&2
        echo "$wanted" >"$venv/.$1"
    fi
    # The version names the commit, so it is written again after a commit or a pull. That needs no network.
    commit=$(git -C "$root" describe --always --dirty --tags 2>/dev/null || true)
    if [ ! -f "$root/src/enginebench/version.txt" ] || [ "$(cat "$venv/.commit" 2>/dev/null)" != "$commit" ]; then
        (cd "$root" && "$venv/bin/python" -W ignore -m hatchling build --hooks-only --target wheel >/dev/null)
        echo "$commit" >"$venv/.commit"
    fi
    export PATH="$venv/bin:$PATH"
}
