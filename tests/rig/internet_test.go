package rig_test

import (
	"slices"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestAConnectedNamespaceReachesTheTestHostsByName(t *testing.T) {
	rig.Require(t, "curl")
	internet := rig.NewInternet(t)
	host := internet.Serve(internet.Name("www"), rig.Text("hello"))
	link := internet.Namespace()
	for _, family := range []string{"-4", "-6"} {
		rig.Do(t, "nsenter", "--net="+link.Path, "curl", "-sS", "--noproxy", "*", family, "--cacert", internet.CAFile, "https://"+host.Name).Prints("hello")
	}
	want := []string{"tcp " + host.IPv4 + ":443", "tcp [" + host.IPv6 + "]:443"}
	if got := host.Seen("tcp"); !slices.Equal(got, want) {
		t.Errorf("the host saw %q, want %q", got, want)
	}
	if len(internet.Queries("AAAA "+host.Name)) == 0 {
		t.Error("the name server saw no query")
	}
}
