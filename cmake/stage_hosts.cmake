# Copies into STAGE all that `keel build-host` needs of Keel, and writes libkeel.so's version script. Its internal
# symbols get a version made from a digest of those files, so a plugin that was built with others does not load.
cmake_minimum_required(VERSION 3.22)
file(REMOVE_RECURSE ${STAGE})
file(COPY ${SOURCE_DIR}/cmake/host_build/ ${SOURCE_DIR}/cmake/targets.cmake ${FMT_DIR}/fmt DESTINATION ${STAGE})
file(WRITE ${STAGE}/abi.cmake "set(keel_cxx11_abi ${CXX11_ABI})\n")

# The hosts' own files, and each header that they reach.
set(staged "")
set(contents ${CXX11_ABI})
file(GLOB pending RELATIVE ${SOURCE_DIR}
  ${SOURCE_DIR}/plugin/hosts/ggml/* ${SOURCE_DIR}/plugin/hosts/openvino/* ${SOURCE_DIR}/plugin/frontends/ggml/*)
list(FILTER pending INCLUDE REGEX "\\.(cpp|txt|cmake)$")
list(FILTER pending EXCLUDE REGEX "/entry\\.cpp$")
while(pending)
  list(POP_FRONT pending name)
  foreach(path ${name} plugin/${name} plugin/include/${name})
    foreach(root ${SOURCE_DIR} ${GENERATED_DIR})
      if(EXISTS ${root}/${path} AND NOT path IN_LIST staged)
        list(APPEND staged ${path})
        configure_file(${root}/${path} ${STAGE}/${path} COPYONLY)
        file(SHA256 ${root}/${path} hash)
        string(APPEND contents ${hash})
        file(STRINGS ${root}/${path} includes REGEX "^#include \"")
        list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
        list(APPEND pending ${includes})
      endif()
    endforeach()
  endforeach()
endwhile()
string(SHA256 digest ${contents})
string(SUBSTRING ${digest} 0 16 digest)
file(CONFIGURE OUTPUT ${OUTPUT_DIR}/interface_digest.hpp CONTENT "#define KEEL_INTERFACE_DIGEST \"${digest}\"\n")

file(GLOB public_headers ${SOURCE_DIR}/plugin/include/keel/*.hpp)
foreach(header IN LISTS public_headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "(class|struct) KEEL_API [A-Za-z]+|\nKEEL_API [^(]+" names "${text}")
  list(TRANSFORM names REPLACE ".* " "")
  foreach(name IN LISTS names)
    string(LENGTH ${name} length)
    string(APPEND public "  _ZN4keel${length}${name}*; _ZNK4keel${length}${name}*; _ZT[ISV]N4keel${length}${name}E;\n")
  endforeach()
endforeach()
# Where two patterns match, the later version wins. A host's entry may get the libkeel.so of another install, which
# the process has already, so what it calls keeps one version.
file(CONFIGURE OUTPUT ${OUTPUT_DIR}/keel.exports CONTENT
"KEEL_PRIVATE_${digest} { global: _ZN4keel*; _ZNK4keel*; _ZNO4keel*; _ZNKR4keel*; _ZT[ISV]N4keel*; local: *; };
KEEL_PRIVATE { global: _ZN4keel12host_modules*; _ZN4keel9printable*; _ZN4keel2os11load_symbol*; _ZN4keel2os18find_symbol_beside*; };
KEEL { global:\n${public}};\n")
