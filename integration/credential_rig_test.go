package integration

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// tokenService is what a policy's mint and revoke commands talk to.
type tokenService struct {
	t     *testing.T
	dir   string
	token string
}

func newTokenService(t *testing.T) tokenService {
	s := tokenService{t: t, dir: rig.TempDir(t), token: "token-" + rand.Text()}
	rig.WriteFile(t, s.file(), s.token+"\n")
	return s
}

func (s tokenService) file() string { return filepath.Join(s.dir, "token") }

// from is a credential's source, in YAML.
func (s tokenService) from() string {
	return fmt.Sprintf(`{command: [/bin/sh, -c, "cd %[1]s; echo $AGENTRUN_ID >>minted; cat token"], revoke: [/bin/sh, -c, "cat >>%[1]s/revoked"]}`, s.dir)
}

// log returns the lines of "minted", which are container IDs, or of "revoked".
func (s tokenService) log(name string) []string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name))
	return strings.Fields(string(content))
}

func (s tokenService) expect(minted, revoked int) {
	s.t.Helper()
	if len(s.log("minted")) != minted || strings.Join(s.log("revoked"), "") != strings.Repeat(s.token, revoked) {
		s.t.Errorf("minted for %v and revoked %v; want %d and %d", s.log("minted"), s.log("revoked"), minted, revoked)
	}
}

// guard lets through only requests that carry the token in some form.
func (s tokenService) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if password != s.token && r.Header.Get("Authorization") != "Bearer "+s.token && r.Header.Get("X-Api-Key") != s.token {
			http.Error(w, "no token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// injectingPolicy sends the token to one host. It allows the whole test domain.
func (s tokenService) injectingPolicy(in *rig.Internet, host string) string {
	return fmt.Sprintf(`version: 1
network: {allow: ["*.%s"], trust_ca: [%s]}
credentials:
  - name: api
    from: %s
    env: API_TOKEN
    inject: {hosts: [%s], header: Authorization, format: "Bearer {}"}
`, in.Domain, in.CAFile, s.from(), host)
}

// exposingPolicy delivers the token both ways.
func (s tokenService) exposingPolicy() string {
	return fmt.Sprintf("version: 1\ncredentials: [{name: api, from: %s, env: API_TOKEN, file: /run/secrets/api, expose: true}]\n", s.from())
}

func echoAuthorization(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Echo", r.Header.Get("Authorization"))
	fmt.Fprint(w, r.Header.Get("Authorization"))
}
