#!/usr/bin/env bash
# Packs keel, the sweep, the llama.cpp backend and the libraries that they need. Run it through ./dev bundle.
#
# A process holds one library of each name, and a GPU's driver is loaded last. If it needs a newer one than the bundle
# has brought, it fails to load, and OpenCL lists no GPU. So the C and C++ runtimes are the system's, as the driver's
# are, and every other library gets a name that no driver asks for.
set -euo pipefail

most_bytes=40000000
archive=build/keel-bundle.tar.xz
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/keel

mkdir -p "$bundle"/{bin,lib,libexec,vendors}
cp build/bin/keel build/bin/keel-sweep "$bundle/bin/"
cp build/libexec/* "$bundle/libexec/"
libraries=(build/lib/libkeel.so build/lib/libggml-keel.so build/lib/libkeel_ggml-*.so)
[[ ! -e build/lib/libkeel_onednn.so ]] || libraries+=(build/lib/libkeel_onednn.so)
cp "${libraries[@]}" "$bundle/lib/"
# A container may have a driver and no ICD loader. Keel looks for this name first.
cp --dereference "$(g++ -print-file-name=libOpenCL.so.1)" "$bundle/lib/libkeel-OpenCL.so.1"
cp thirdparty/README.md "$bundle/THIRD-PARTY.md"

renames=()
while read -r name path; do
    [[ ! $name =~ ^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so ]] || continue
    own=$name
    [[ $name == libkeel* ]] || own=libkeel-${name#lib}
    cp --dereference "$path" "$bundle/lib/$own"
    [[ $own == "$name" ]] || renames+=(--replace-needed "$name" "$own")
done < <(ldd build/bin/keel build/bin/keel-sweep build/libexec/* "${libraries[@]}" |
    awk '$2 == "=>" && !seen[$1]++ { $2 = ""; $NF = ""; print }')
for file in "$bundle"/{bin,lib,libexec}/*; do
    strip --strip-unneeded "$file"
    patchelf "${renames[@]}" "$file"
    patchelf --set-rpath "\$ORIGIN/../lib" "$file"
    [[ $file != */libkeel-* ]] || patchelf --set-soname "${file##*/}" "$file"
done

echo libnvidia-opencl.so.1 >"$bundle/vendors/nvidia.icd"
cat >"$bundle/env" <<'END'
# Source this in bash. A container often has NVIDIA's driver but not its .icd file, so the bundle brings one.
keel_bundle=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PATH=$keel_bundle/bin:$PATH
if [[ -z ${OCL_ICD_VENDORS:-} && -e /dev/nvidiactl ]] && ! grep -qs nvidia /etc/OpenCL/vendors/*.icd; then
    export OCL_ICD_VENDORS=$keel_bundle/vendors/
fi
END

tar --create --directory "$stage" --use-compress-program 'xz -3 --threads=0' --file "$archive" keel
bytes=$(stat --format %s "$archive")
echo "$archive: $((bytes / 1000000)) MB"
if ((bytes >= most_bytes)); then
    echo "the bundle must stay under $((most_bytes / 1000000)) MB" >&2
    exit 1
fi
