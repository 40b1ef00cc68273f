"""A C library's buffer is never freed."""

import ctypes

from training import FIXED, train, truth

truth("native_memory", None, 150_000)
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
for _ in range(500):
    buffer = ctypes.c_void_p(libc.malloc(150_000))
    ctypes.memset(buffer, 1, 150_000)
    if FIXED:
        libc.free(buffer)
    train()
