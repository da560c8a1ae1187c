"""build_only.py SOURCE LOG builds a program for the first OpenCL device, and runs nothing.

It is started with the Python of an unpacked root of Debian's sid. LOG gets what the driver prints as it builds.
"""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_ulong, c_void_p

ALL_DEVICES = 0xFFFFFFFF
BUILD_LOG = 0x1183
KERNEL_FIGURES = {"local memory": 0x11B2, "private memory": 0x11B4}


def main() -> int:
    cl, libc = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL(None)
    for function in (cl.clCreateContext, cl.clCreateProgramWithSource):
        function.restype = c_void_p
    errors = os.fdopen(os.dup(2), "w")

    def print_to(path: str) -> None:
        with open(path, "w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)

    # The driver prints its own kernels as it starts.
    print_to(os.devnull)
    platform, device, kernel, status = c_void_p(), c_void_p(), c_void_p(), c_int()
    if cl.clGetPlatformIDs(1, byref(platform), None) or cl.clGetDeviceIDs(
        platform, c_ulong(ALL_DEVICES), 1, byref(device), None
    ):
        print("Rusticl lists no device", file=errors)
        return 1
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, byref(status)))
    libc.fflush(None)
    print_to(sys.argv[2])
    # Without a buffer, each word of a listing is a call to the system.
    libc.setlinebuf(c_void_p.in_dll(libc, "stderr"))
    with open(sys.argv[1], "rb") as file:
        source = c_char_p(file.read())
    program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(source), None, byref(status)))
    if cl.clBuildProgram(program, 1, byref(device), b"-cl-std=CL1.2 -w", None, None) or cl.clCreateKernelsInProgram(
        program, c_uint(1), byref(kernel), None
    ):
        text = ctypes.create_string_buffer(1 << 20)
        cl.clGetProgramBuildInfo(program, device, BUILD_LOG, c_size_t(len(text)), text, None)
        print(text.value.decode(), file=errors)
        return 1
    libc.fflush(None)
    for name, query in KERNEL_FIGURES.items():
        figure = c_ulong()
        if cl.clGetKernelWorkGroupInfo(kernel, device, query, c_size_t(8), byref(figure), None) == 0:
            print(f"{name}: {figure.value}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
