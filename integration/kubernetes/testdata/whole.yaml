apiVersion: v1
kind: ConfigMap
metadata: {name: whole}
data: {greeting: "hello\n"}
---
apiVersion: v1
kind: Secret
metadata: {name: whole}
stringData: {password: "swordfish\n"}
---
apiVersion: v1
kind: Pod
metadata: {name: whole}
spec:
  runtimeClassName: agentrun
  terminationGracePeriodSeconds: 20
  volumes:
    - {name: shared, emptyDir: {}}
    - {name: memory, emptyDir: {medium: Memory}}
    - {name: config, configMap: {name: whole}}
    - {name: secret, secret: {secretName: whole}}
  initContainers:
    - name: first
      image: IMAGE
      command: [sh, -c, "echo first > /shared/index.html; echo note > /memory/note; echo prepared"]
      volumeMounts: &mounts
        - {name: shared, mountPath: /shared}
        - {name: memory, mountPath: /memory}
        - {name: config, mountPath: /config}
        - {name: config, mountPath: /single, subPath: greeting}
        - {name: secret, mountPath: /secret}
    - name: second
      image: IMAGE
      command: [sh, -c, "echo second >> /shared/index.html"]
      volumeMounts: *mounts
  containers:
    - name: server
      image: IMAGE
      command: [httpd, -f, -p, "8080", -h, /shared]
      volumeMounts: *mounts
      securityContext: {runAsUser: 1000, readOnlyRootFilesystem: true, seccompProfile: {type: RuntimeDefault}}
      resources: {limits: {memory: 64Mi, cpu: "1"}}
      startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 60}
      readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 20}
    - name: worker
      image: IMAGE
      command:
        - sh
        - -c
        - |
          trap 'echo stopped by TERM > /dev/termination-log; exit' TERM
          echo run >> /shared/runs
          echo run $(wc -l < /shared/runs)
          touch /shared/alive
          sleep 3600 & wait
      env:
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: whole, key: password}}}
      volumeMounts: *mounts
      startupProbe: {exec: &alive {command: [test, -e, /shared/alive]}, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 60}
      livenessProbe: {exec: *alive, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 2}
