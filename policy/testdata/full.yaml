# Every field that can share a file with the others.
version: 1
extends: default
hardening: "on"
selectable: true
kubernetes_namespaces: [team-a]

filesystem:
  read_write: [/workspace]
  read_only: [/workspace/vendor]
  masked: ["/workspace/**/*.pem", "/workspace/café"]
  tmpfs: [/tmp]
  overlay: [/workspace]
  copy: [/data]
  unmask: [.netrc]
  unprotect: [.git/config]
  host_paths: [/etc/ssl]
  devices: ["/dev/nvidia*"]
  proc: pids

process:
  capabilities: {replace: [KILL, DAC_OVERRIDE]}
  no_new_privileges: false
  allow_syscalls: [ptrace]
  deny_syscalls: [chroot]
  allow_32bit: true
  allow_exec: [/usr, /bin]
  deny_exec: [npx, /usr/bin/ssh]
  deny_env: ["AWS_*"]
  hooks: [/usr/bin/gpu-hook]
  host_namespaces: [ipc]
  apparmor: required

resources:
  pids: 512
  memory: 4GiB
  cpus: 1.5

network:
  mode: learn
  uplink: host
  allow:
    - preset:pypi
    - "*.example.org"
    - db.internal:5432
    - 192.0.2.0/24:8000-8100
    - udp://192.0.2.1:123
    - {host: api.example.com, methods: [GET], paths: ["/v1/**"]}
  deny: [ads.example.org]
  dns: [192.0.2.53]
  trust_ca: [/etc/company/ca.pem]
  proxy: http://proxy.example.com:3128

credentials:
  - name: api
    from: {command: [/usr/bin/python3, /opt/mint.py, -v, -v], revoke: [/opt/revoke]}
    env: API_TOKEN
    inject: {hosts: [api.example.com], header: X-Token, format: "token {}"}
  - name: git
    from: {file: /etc/keys/git}
    inject: {hosts: ["git.example.org:8443"], basic_user: x-access-token}
  - name: model
    from: {file: /etc/keys/model}
  - name: plain
    from: {file: /etc/keys/plain}
    file: /run/secrets/plain
    expose: true

inference:
  - provider: openai
    url: https://llm.example.com/base/
    credential: model
    models: ["small-*"]
    max_requests: 500

session:
  keep: never
