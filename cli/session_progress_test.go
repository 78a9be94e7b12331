package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALongOperationShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		line := &progressLine{out: &out}
		for _, duration := range []time.Duration{quietPeriod / 2, 7 * time.Second} {
			line.step("copying")
			time.Sleep(duration)
			line.clear()
			time.Sleep(time.Minute)
		}
		if want := "copying, 1s: 2 files\ncopying, 6s: 2 files\n"; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}
