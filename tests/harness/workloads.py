"""Real programs whose hot code has no unwind tables. Each function returns a command that stays
busy until it is ended."""

from .programs import build
from .servers import program

# Most of its time is in expressions, which LLVM compiles with no frame pointer.
JIT_QUERY = ("SELECT sum(" + " + ".join(f"(a * {n} + b) % {n + 2}" for n in range(1, 25))
             + ") FROM generate_series(1, 2000) a, generate_series(1, 2000) b")


def gmp():
    return [build("gmp_work.c", "-lgmp")]


def ffmpeg(codec="libx264"):
    """Scales and encodes a test pattern."""
    return [program("ffmpeg"), "-nostdin", "-v", "error", "-f", "lavfi", "-i",
            "testsrc2=size=640x360,noise=alls=12:allf=t", "-vf", "scale=854:480", "-threads", 1,
            "-c:v", codec, "-f", "null", "-"]


def postgresql_jit(port):
    """The load for a `servers.postgresql`. Each query compiles briefly and then runs for long."""
    return [program("psql"), "-h", "127.0.0.1", "-p", port, "-U", "test", "-qAt", "-c",
            "SET jit_above_cost = 0", *["-c", JIT_QUERY] * 500, "postgres"]
