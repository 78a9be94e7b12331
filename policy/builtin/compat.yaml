# Plain runc behaviour, for conformance suites and trusted containers.
version: 1
hardening: off
