#pragma once

#if defined(__GNUC__) && !defined(_WIN32)
#define KEEL_API __attribute__((visibility("default")))
#else
#define KEEL_API
#endif
