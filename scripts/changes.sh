# shellcheck shell=bash
# What has changed since the base: the commit in KEEL_BASE, or else the last one that passed ./dev test all.

# Fails where there is no such commit, as in a shallow clone or with KEEL_BASE=none.
base_commit() {
    git rev-parse --quiet --verify "${KEEL_BASE:-$(cat .ci/base 2>/dev/null)}^{commit}"
}

# changed_files PATHSPEC... With no base, every file counts as changed.
changed_files() {
    local base
    if base=$(base_commit); then
        git diff --name-only --no-renames "$base" -- "$@"
    else
        git ls-files -- "$@"
    fi
    git ls-files --others --exclude-standard -- "$@"
}

has_changed() { [[ -n $(changed_files "$@") ]]; }
