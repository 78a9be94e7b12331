package bench

import (
	"encoding/xml"
	"strings"
	"testing"
)

func TestTheReportJudgesMediansAgainstTheTarget(t *testing.T) {
	measured := []series{{name: "peer", samples: []float64{30, 10, 900, 50}}, {name: "<ours>", samples: []float64{20}, peakMiB: 9}}
	for want, r := range map[string]row{
		"0.50x: met":    {target: 0.5},
		"0.40x: missed": {target: 0.4},
		"0.45x: met":    {target: 0.45, higherIsBetter: true},
		"1.80x: missed": {target: 1.8, higherIsBetter: true},
	} {
		r.unit = "ms"
		results := []result{{r, measured}}
		for _, phrase := range []string{want, "40.0 ms", "16.0 to 645.0", "9.0 MiB"} {
			if got := table(results); !strings.Contains(got, phrase) {
				t.Errorf("%q is missing from:\n%s", phrase, got)
			}
		}
		if err := xml.Unmarshal([]byte(chart(results)), new(struct{})); err != nil {
			t.Errorf("the chart is malformed: %v", err)
		}
	}
}
