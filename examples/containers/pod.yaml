# Profiles an image that is not changed. See docs/containers.md.
#
#     kubectl create secret generic pprofd --from-literal=token="$(head -c 24 /dev/urandom | base64)"
#     kubectl apply -f pod.yaml
apiVersion: v1
kind: Pod
metadata:
  name: redis
spec:
  initContainers:
    - name: pprofd
      image: REGISTRY/pprofd  # built from init.Dockerfile
      volumeMounts:
        - {name: pprofd, mountPath: /pprofd}
  containers:
    - name: redis
      image: redis:7-alpine
      # `command` replaces the image's entry point and its arguments, so `args` repeats them.
      command: [/opt/pprofd/bin/pprofd, run, --supervise, --listen, "0.0.0.0:6060",
                --token-file, /run/secrets/pprofd/token, "--"]
      args: [docker-entrypoint.sh, redis-server]
      ports:
        - {name: pprof, containerPort: 6060}
      volumeMounts:
        - {name: pprofd, mountPath: /opt/pprofd, readOnly: true}
        - {name: token, mountPath: /run/secrets/pprofd, readOnly: true}
  volumes:
    - {name: pprofd, emptyDir: {}}
    - {name: token, secret: {secretName: pprofd}}
