# The sparse index and downloads. The API that publishes crates is on another host.
version: 1
allow:
  - index.crates.io
  - static.crates.io
