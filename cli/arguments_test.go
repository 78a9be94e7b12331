package cli

import (
	"strings"
	"testing"
)

func TestFlagsMayFollowTheID(t *testing.T) {
	for given, want := range map[string]string{
		"run id -d --bundle b":                  "run -d --bundle b id",
		"--root run --debug delete id --force":  "--root run --debug delete --force id",
		"create id --pid-file=p":                "create --pid-file=p id",
		"run id --bundle":                       "run --bundle",
		"kill id -- -a":                         "kill -- id -a",
		"policy explain id --format json":       "policy explain --format json id",
		"exec id ls -d":                         "exec id ls -d",
		"ps id -f":                              "ps id -f",
		"update id --cpu-shares 5":              "update --cpu-shares",
		"__complete delete --f":                 "__complete delete --f",
		"nonsense id -d":                        "nonsense id -d",
		"update id --memory -1 --cpu-quota -1 ": "update --memory -1 --cpu-quota -1 id",
	} {
		got := flagsFirst(newApp(), strings.Fields("agentrun "+given))
		if strings.Join(got[1:], " ") != want {
			t.Errorf("%q became %q, want %q", given, got[1:], want)
		}
	}
}
