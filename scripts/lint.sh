#!/usr/bin/env bash
# Every linter, with warnings as errors. Run it through ./dev lint, which installs them.
set -euo pipefail
# shellcheck source=scripts/changes.sh
source scripts/changes.sh

sources() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t formatted < <(sources '*.cpp' '*.hpp' '*.cl')
mapfile -t scripts < <(sources '*.sh' dev .ci/run)

if [[ ${1:-} == --fix ]]; then
    clang-format-22 -i "${formatted[@]}"
    ruff format --quiet .
    ruff check --fix .
    exit
fi

clang-format-22 --dry-run --Werror "${formatted[@]}"
ruff format --check .
ruff check .
mypy tools examples plugin/hosts/python/keel plugin/hosts/onnxruntime/onnxruntime_ep_keel
stubtest keel
shellcheck --external-sources "${scripts[@]}"
# CI tests one family of kernels when only its folders have changed.
if git grep -n '"gpu/' kernels_cl/{common,formats,cpu} kernel_selector/cpu ||
    git grep -n '"cpu/' kernels_cl/{common,formats,gpu} kernel_selector/gpu; then
    echo "lint: these lines read another family's templates" >&2
    exit 1
fi

# A header is checked through one source that includes it: its own, where it has one.
source_for() {
    local includer
    if [[ $1 == *.cpp ]]; then
        echo "$1"
    elif [[ -e ${1%.hpp}.cpp ]]; then
        echo "${1%.hpp}.cpp"
    elif [[ $1 == kernel_selector/kinds/* ]]; then
        echo kernel_selector/op.cpp
    else
        # Sources sort before headers, which lead on to a source.
        includer=$(git grep --untracked -lE "^#include \"(${1#plugin/}|${1#plugin/include/}|${1#tests/}|${1##*/})\"" -- '*pp' |
            sort --field-separator . --key 2 | sed -n 1p)
        [[ -z $includer ]] || source_for "$includer"
    fi
}

if has_changed .clang-tidy || ! base_commit >/dev/null; then
    mapfile -t candidates < <(sources '*.cpp')
else
    mapfile -t candidates < <(changed_files '*.cpp' '*.hpp' | while read -r file; do source_for "$file"; done | sort -u)
fi
mkdir -p build/tidy
python -m tools.compile_commands build >build/tidy/compile_commands.json
# Only what this build compiles: without oneDNN its module is left out.
tidied=()
for file in "${candidates[@]}"; do
    if grep -qF "/$file\"" build/tidy/compile_commands.json; then tidied+=("$file"); fi
done
SECONDS=0
printf '%s\n' "${tidied[@]}" |
    xargs --no-run-if-empty --max-procs "$(nproc)" --max-args 1 clang-tidy-22 -p build/tidy --quiet --extra-arg=-w \
        2> >(grep -v 'warnings\? generated' >&2)
echo "lint: all clean. clang-tidy read ${#tidied[@]} files in $SECONDS s"
