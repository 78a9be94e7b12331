package inspect

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/agentrun/agentrun/policy"
)

// inferencePaths returns the paths, under a URL's own, that run a model named
// in a JSON body. Files, batches and administration are not among them.
func inferencePaths(provider policy.Provider, base string) []string {
	base = strings.TrimSuffix(base, "/")
	prefixes := []string{strings.TrimSuffix(base, "/v1") + "/v1"}
	var endpoints []string
	switch provider {
	case policy.ProviderAnthropic:
		endpoints = []string{"/messages", "/messages/count_tokens", "/complete"}
	case policy.ProviderOpenAI:
		endpoints = []string{"/chat/completions", "/completions", "/embeddings", "/responses", "/responses/compact", "/responses/input_tokens"}
		// A compatible server's base URL need not end in a version.
		prefixes = append(prefixes, base)
	}
	var paths []string
	for _, prefix := range prefixes {
		for _, endpoint := range endpoints {
			paths = append(paths, prefix+endpoint)
		}
	}
	return paths
}

// keyHeader says how a provider expects its key.
func keyHeader(provider policy.Provider) policy.Injection {
	if provider == policy.ProviderAnthropic {
		return policy.Injection{Header: "X-Api-Key", Format: "{}"}
	}
	return policy.Injection{Header: "Authorization", Format: "Bearer {}"}
}

// errorBody returns an error as the provider would send it, so that its SDKs
// show the message.
func errorBody(provider policy.Provider, status int, message string) []byte {
	detail := map[string]any{"type": "api_error", "message": message}
	if status == http.StatusForbidden {
		detail["type"] = "permission_error"
	}
	body := map[string]any{"error": detail}
	if provider == policy.ProviderAnthropic {
		body["type"] = "error"
	} else {
		detail["param"], detail["code"] = nil, nil
	}
	encoded, _ := json.Marshal(body)
	return encoded
}
