# Included by the stock llama.cpp that ./dev builds. It shortens that build, and changes no code that a benchmark times.

function(keel_shorten_llama_build)
  # These read options and chat templates, and download.
  foreach(target llama-common cpp-httplib)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  # This one only sets up and compares the cases. With llama.cpp's own flags it takes a minute.
  target_compile_options(test-backend-ops PRIVATE -Og)
  foreach(target llama llama-common)
    foreach(header algorithm functional map memory set sstream string unordered_map vector)
      target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
    endforeach()
  endforeach()
endfunction()

cmake_language(DEFER CALL keel_shorten_llama_build)
