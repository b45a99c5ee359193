# The image of pod.yaml's init container, which copies the bundle to a volume.
#
#     scripts/bundle examples/containers/pprofd.tar.gz
#     docker build -f examples/containers/init.Dockerfile -t REGISTRY/pprofd examples/containers
FROM busybox:1.36
ADD pprofd.tar.gz /opt/
CMD ["cp", "-R", "/opt/pprofd/.", "/pprofd/"]
