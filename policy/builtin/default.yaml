# The hardened defaults, with no egress. Every policy descends from this one.
version: 1
hardening: on
selectable: true
filesystem:
  proc: filtered
process:
  capabilities: [CHOWN, FOWNER, FSETID, SETUID, SETGID, KILL, NET_BIND_SERVICE]
  no_new_privileges: true
  apparmor: auto
network:
  mode: enforce
  uplink: container
session:
  keep: changes
