package policy

// Change is one thing that a policy does to a container, for a reviewer to read.
type Change struct {
	// Subject is what the change is about, as in "CAP_MKNOD" or "/proc/kcore".
	Subject string `json:"subject"`
	// Action is what happens to it, as in "dropped", "masked" or "skipped".
	Action string `json:"action"`
	// Rule is the policy's field, or "default.NAME" for a hardened default.
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}
