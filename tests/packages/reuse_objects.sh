#!/bin/sh
# A compiler launcher for the builds of these tests, which are about what is packed, linked and installed.
# Where the checkout's build has an object of the same name, the source is only preprocessed, and that object is taken.
set -e
for word; do
    if [ "${before:-}" = -o ]; then object=$word; fi
    before=$word
done
# keel/ is the folder of a build by add_subdirectory.
built=$KEEL_BUILD_DIR/${object#keel/}
[ -e "$built" ] || exec "$@"
"$@" -E
cp "$built" "$object"
