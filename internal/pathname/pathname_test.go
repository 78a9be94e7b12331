package pathname

import "testing"

func TestWithinGoesByWholeElements(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a/b", "/a"}: true, {"/a", "/a"}: true, {"/a", "/"}: true, {"a/b", "a"}: true,
		{"/ab", "/a"}: false, {"/a", "/a/b"}: false, {"/", "/a"}: false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q, %q) = %t", pair[0], pair[1], got)
		}
	}
}
