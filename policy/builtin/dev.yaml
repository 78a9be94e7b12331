# Package managers and read-only git work.
version: 1
process:
  capabilities: [DAC_OVERRIDE]
network:
  allow: ["preset:registries"]
