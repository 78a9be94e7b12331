apiVersion: v1
kind: Pod
metadata:
  name: agent
  annotations:
    io.agentrun.policy: strict
spec:
  runtimeClassName: agentrun
  restartPolicy: Never
  containers:
    - name: agent
      image: busybox:stable
      command:
        - sh
        - -c
        - |
          echo done > /workspace/result && echo "the workspace is writable"
          touch /bin/backdoor 2>/dev/null || echo "the image is not"
          [ -s /var/run/secrets/kubernetes.io/serviceaccount/token ] || echo "the service account's token is hidden"
      volumeMounts:
        - name: workspace
          mountPath: /workspace
  volumes:
    - name: workspace
      emptyDir: {}
