# Adds pprofd to an image, whether that uses glibc or musl. See docs/containers.md.
#
#     scripts/bundle examples/containers/pprofd.tar.gz
#     docker build -t redis-with-pprofd examples/containers
#     head -c 24 /dev/urandom | base64 >token
#     docker run --rm -p 127.0.0.1:6060:6060 -v "$PWD/token:/run/secrets/pprofd:ro" redis-with-pprofd
#     curl -u ":$(cat token)" -o cpu.pb.gz 'localhost:6060/debug/pprof/profile?seconds=10'
FROM redis:7-alpine

# ADD unpacks the tarball, as /opt/pprofd.
ADD pprofd.tar.gz /opt/

# The image's own entry point follows the "--". Setting ENTRYPOINT clears CMD, so that is repeated.
ENTRYPOINT ["/opt/pprofd/bin/pprofd", "run", "--supervise", "--listen", "0.0.0.0:6060", \
            "--token-file", "/run/secrets/pprofd", "--", "docker-entrypoint.sh"]
CMD ["redis-server"]
