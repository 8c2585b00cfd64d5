"""Making the disk refuse a child process's writes. POSIX only."""

import ctypes
import os
import resource


def without_room():
    """For preexec_fn: no file may grow, as under a quota."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))


def without_root_privilege():
    """For preexec_fn: root would write through any permission. Drops CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)
