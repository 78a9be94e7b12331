package bench

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// prepareWork fills the folder that every runtime's container works in.
const prepareWork = `
	mkdir -p /job/src /job/repo && cd /job/src
	for i in $(seq 12); do
		printf '#include <stdio.h>\n#include <stdlib.h>\nint f%d(int n) { return printf("%%d", abs(n)); }\n' $i > f$i.c
	done
	printf 'all: $(patsubst %%.c,%%.o,$(wildcard *.c))\n' > Makefile
	cd /job/repo && git init --quiet
	for d in $(seq 100); do mkdir d$d; for f in $(seq 50); do echo $d $f > d$d/f$f; done; done
	touch --date=yesterday */* # or git rereads files as new as its index
	git add --all && git -c user.name=bench -c user.email=bench@example.test commit --quiet --message=files
	head --bytes=32M /dev/zero > /job/data`

func BenchmarkWorkInside(b *testing.B) {
	peers := runtimes(b)
	ids := make([]string, len(peers))
	workspace := rig.TempDir(b)
	for i, p := range peers {
		ids[i] = p.start(b, withDockerProfile(b, rig.NewDebianBundle(b)).Bind(workspace, "/job"))
	}
	milliseconds(b, peers[0].command("exec", ids[0], "bash", "-ec", prepareWork))

	for _, work := range []struct{ title, script string }{
		{"a build", "make --silent --always-make --directory=/job/src"},
		{"git status", "for i in $(seq 10); do git -C /job/repo status --short; done"},
		{"small reads", "dd if=/job/data of=/dev/null bs=64 status=none"},
	} {
		// The clock is read inside, so that the runtimes' start-up doesn't count.
		script := "start=${EPOCHREALTIME/./}; " + work.script + " >&2; echo $((${EPOCHREALTIME/./} - start))"
		var contenders []contender
		for i, p := range peers {
			contenders = append(contenders, contender{name: p.name, measure: func() float64 {
				var stdout bytes.Buffer
				cmd := p.command("exec", ids[i], "bash", "-ec", script)
				cmd.Stdout = &stdout
				milliseconds(b, cmd)
				microseconds, err := strconv.ParseFloat(strings.TrimSpace(stdout.String()), 64)
				rig.Must(b, err)
				return microseconds / 1000
			}})
		}
		row{title: "inside: " + work.title, unit: "ms", target: 1.02, rounds: 25}.compare(b, contenders...)
	}
}
