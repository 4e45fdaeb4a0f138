"""Runs a command, then prints its CPU seconds and the peak KiB of its largest process.

Linux starts a child's peak at that of its parent, so the parent has to be a small process such as this one.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    status = subprocess.run(sys.argv[1:], stdout=sys.stderr, check=False).returncode
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
    sys.exit(status)
