package rig

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Tokens is a service that mints a new token each time, and knows which are live.
type Tokens struct{ minted, revoked string }

// NewTokens returns a service that has minted nothing.
func NewTokens(t testing.TB) *Tokens {
	t.Helper()
	dir := Tree(t, map[string]string{"minted": "", "revoked": ""})
	return &Tokens{filepath.Join(dir, "minted"), filepath.Join(dir, "revoked")}
}

// From is the value of a credential's `from` field. As with a real service, a
// token is live before its caller has it.
func (s *Tokens) From() string {
	return fmt.Sprintf(`{command: [/bin/sh, -c, 'token=token-$AGENTRUN_ID-$$; echo $token >>%s; echo $token'], revoke: [/bin/sh, -c, 'read token; echo $token >>%s']}`, s.minted, s.revoked)
}

// Live returns the tokens that were minted and not revoked.
func (s *Tokens) Live() []string {
	minted, _ := os.ReadFile(s.minted)
	revoked, _ := os.ReadFile(s.revoked)
	ended := strings.Fields(string(revoked))
	return slices.DeleteFunc(strings.Fields(string(minted)), func(token string) bool { return slices.Contains(ended, token) })
}

// Guard lets through only requests that bear a live token.
func (s *Tokens) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(s.Live(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			http.Error(w, "no live token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
