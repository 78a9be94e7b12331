package mounts

import (
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func sampleTable(t *testing.T) table {
	t.Helper()
	all, err := mountinfo.GetMountsFromReader(strings.NewReader(`10 1 8:1 /images/a / rw - ext4 disk rw
11 10 8:1 /project /tmp/old rw - ext4 disk rw
12 10 0:30 / /tmp rw - tmpfs tmpfs rw
13 10 8:1 /other /workspace rw - ext4 disk rw
14 13 0:31 / /workspace/buried rw - tmpfs tmpfs rw
15 13 8:1 /project /workspace rw - ext4 disk rw
16 10 8:1 /project/vendor/lib /lib rw - ext4 disk rw
17 10 8:1 /project /again rw - ext4 disk rw
18 10 8:2 /project /elsewhere rw - ext4 disk rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	return reachable(all)
}

func TestCoveredMountsAreNotReachable(t *testing.T) {
	var got []int
	for _, mount := range sampleTable(t) {
		got = append(got, mount.ID)
	}
	if want := []int{10, 12, 15, 16, 17, 18}; !slices.Equal(got, want) {
		t.Errorf("got mounts %v, want %v", got, want)
	}
}

func TestAliasesAreTheOtherWaysToTheSameFiles(t *testing.T) {
	for name, want := range map[string][]string{
		"/workspace/.env":   {"/again/.env"},
		"/workspace/vendor": {"/lib", "/again/vendor"},
		"/lib/x":            {"/workspace/vendor/lib/x", "/again/vendor/lib/x"},
		"/usr":              nil,
	} {
		if got := sampleTable(t).aliases(name); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
