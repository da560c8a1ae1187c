# Included by the stock llama.cpp that ./dev builds. It shortens that build, and leaves the kernels and
# the work of each token as optimised as they are.

function(keel_shorten_llama_build)
  # These read options and chat templates, download, or check a few small tensors.
  foreach(target llama-common cpp-httplib test-backend-sched test-backend-tensor llama-completion-impl
          llama-quantize-impl llama-embedding ggml-rpc-server)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  # These only set up cases and add up results. With llama.cpp's own flags they take minutes.
  foreach(target test-backend-ops test-llama-archs llama-imatrix llama-bench-impl)
    target_compile_options(${target} PRIVATE -Og)
  endforeach()
  # Most of libllama loads models and describes their graphs. These files run for each token.
  target_compile_options(llama PRIVATE -O1)
  get_target_property(folder llama SOURCE_DIR)
  file(GLOB timed ${folder}/llama-*.cpp)
  list(FILTER timed INCLUDE REGEX "/llama-(batch|context|graph|kv-cache|kv-cache-iswa|sampler)\\.cpp$")
  # GCC 12 crashes on a precompiled header of another level.
  set_source_files_properties(${timed} TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
  # The files of a group would each spend their time on the same headers and templates.
  get_target_property(folder llama-common SOURCE_DIR)
  set(parsers parsers/*.cpp)
  set(jinja jinja/*.cpp)
  set(chat chat-auto-*.cpp chat-diff-analyzer.cpp chat-peg-parser.cpp chat.cpp peg-parser.cpp)
  set(schema json-*.cpp trie.cpp unicode.cpp)
  set(sampling ngram-*.cpp speculative.cpp reasoning-budget.cpp llguidance.cpp)
  set(files download.cpp hf-cache.cpp file-lock.cpp preset.cpp)
  set(others common.cpp console.cpp debug.cpp fit.cpp imatrix-loader.cpp log.cpp)
  foreach(group parsers jinja chat schema sampling files others)
    list(TRANSFORM ${group} PREPEND ${folder}/)
    file(GLOB members ${${group}})
    set_source_files_properties(${members} TARGET_DIRECTORY llama-common PROPERTIES UNITY_GROUP ${group})
  endforeach()
  # It reads every logit of every slot, which a timed server would feel.
  set_source_files_properties(${folder}/sampling.cpp TARGET_DIRECTORY llama-common
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  set_target_properties(llama-common PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(target llama llama-common)
    foreach(header algorithm functional map memory set sstream string unordered_map vector)
      target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
    endforeach()
  endforeach()
endfunction()

# The server answers requests and hands out slots. Its library for images and audio is only linked.
function(keel_shorten_server_build)
  foreach(target mtmd server-context llama-server-impl llama-ui)
    target_compile_options(${target} PRIVATE -O0 -w)
  endforeach()
  # Unoptimised, the vector that holds a slot's KV cache makes a call for each of its bytes. The linker takes these first.
  set(source ${CMAKE_BINARY_DIR}/state_data.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
#include "common.h"
template class std::vector<uint8_t, common_no_init_allocator<uint8_t>>;
]])
  target_sources(llama-server-impl PRIVATE ${source})
  set_source_files_properties(${source} TARGET_DIRECTORY llama-server-impl PROPERTIES COMPILE_OPTIONS -O2)
  set_target_properties(mtmd PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  set_target_properties(server-context PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
  foreach(header algorithm functional map memory random set sstream string unordered_map vector)
    target_precompile_headers(mtmd PRIVATE <${header}>)
  endforeach()
endfunction()

# Where the CPU backend is linked in, this test never looks at GGML_BACKEND_PATH.
function(keel_load_backends_in_test)
  set(source ${CMAKE_BINARY_DIR}/load_backends.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
#include "ggml-backend.h"
static const bool loaded = (ggml_backend_load_all(), true);
]])
  target_sources(test-llama-archs PRIVATE ${source})
endfunction()

# These tools print through a thread that nothing waits for, so on a busy machine their last tokens are lost.
function(keel_flush_logs_at_exit)
  set(source ${CMAKE_BINARY_DIR}/flush_log.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
#include <cstdlib>
#include "log.h"
static const int registered = std::atexit([] { common_log_pause(common_log_main()); });
]])
  foreach(target llama-completion llama-embedding llama-imatrix llama-perplexity)
    target_sources(${target} PRIVATE ${source})
  endforeach()
endfunction()

cmake_language(DEFER CALL keel_flush_logs_at_exit)
cmake_language(DEFER CALL keel_shorten_llama_build)
cmake_language(DEFER CALL keel_shorten_server_build)
cmake_language(DEFER CALL keel_load_backends_in_test)
