"""Run a command, then print its seconds, CPU seconds and peak megabytes.

This is a process of its own because a child's peak memory starts at its parent's.
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(f"\n{[seconds, usage.ru_utime + usage.ru_stime, megabytes]}")
