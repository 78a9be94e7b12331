# Installs agentrun on each Linux node that runs containerd, and restarts
# containerd if its configuration changed. Running pods are not disturbed.
# Build the image from deploy/Dockerfile, push it, and name it below, twice.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agentrun-installer
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: agentrun-installer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: agentrun-installer
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      automountServiceAccountToken: false
      # systemctl only works from the node's own pid namespace.
      hostPID: true
      # All the privilege is in a container that ends.
      initContainers:
        - name: install
          image: agentrun-installer
          imagePullPolicy: IfNotPresent
          env:
            - name: BIN_DIR
              value: /usr/local/bin
            - name: CONTAINERD_CONFIG
              value: /etc/containerd/config.toml
            - name: RESTART_CONTAINERD
              value: systemctl restart containerd
          securityContext:
            privileged: true
          volumeMounts:
            - name: host
              mountPath: /host
              mountPropagation: HostToContainer
            - name: policies
              mountPath: /policies
              readOnly: true
      containers:
        - name: installed
          image: agentrun-installer
          imagePullPolicy: IfNotPresent
          command: [sleep, "2147483647"]
          resources:
            requests: {cpu: 1m, memory: 4Mi}
          securityContext:
            runAsUser: 65535
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: policies
          configMap: {name: agentrun-policies, optional: true}
