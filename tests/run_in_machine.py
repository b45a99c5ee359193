"""For `scripts/test-arm ARCHITECTURE --run LINE`: runs one shell line in the emulated machine."""

import os
import sys

from harness import PREFIX, run

result = run("sh", "-c", sys.argv[1], check=False, timeout=3600, text=False,
             env={"PATH": os.pathsep.join([f"{PREFIX}/bin", "/bin", "/usr/bin"])})
sys.stdout.buffer.write(result.stdout)
sys.stderr.buffer.write(result.stderr)
sys.exit(result.returncode)
