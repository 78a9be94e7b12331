// Package version identifies this build.
package version

// Version is the release's number.
const Version = "0.1.0"

// Commit is set by the linker.
var Commit = "unknown"
