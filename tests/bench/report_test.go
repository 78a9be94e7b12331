package bench

import (
	"encoding/xml"
	"strings"
	"testing"
)

func TestTheReportJudgesEachRoundsRatioAgainstTheTarget(t *testing.T) {
	// The machine slows down and speeds up, and the ratios run from 0.4 to 0.6.
	// The ratio of the medians is 0.45.
	measured := []series{
		{name: "peer", samples: []float64{10, 900, 30, 40, 50, 20, 1000}},
		{name: "<ours>", samples: []float64{5, 450, 18, 16, 25, 10, 500}, peakMiB: 9},
		{name: "slow", samples: []float64{210}, rounds: []int{2}},
	}
	for want, r := range map[string]row{
		"0.60x: met ":                     {target: 0.6},
		"0.50x: met, within the noise":    {target: 0.5},
		"0.47x: missed, within the noise": {target: 0.47},
		"0.30x: missed ":                  {target: 0.3},
		"0.35x: met ":                     {target: 0.35, higherIsBetter: true},
		"1.80x: missed ":                  {target: 1.8, higherIsBetter: true},
	} {
		r.unit = "ms"
		results := []result{{r, measured}}
		for _, phrase := range []string{want, "40.0 ms", "16.0 to 940.0", "0.500x", "0.400 to 0.600", "7.000x", "9.0 MiB"} {
			if got := table(results); !strings.Contains(got, phrase) {
				t.Errorf("%q is missing from:\n%s", phrase, got)
			}
		}
		if err := xml.Unmarshal([]byte(chart(results)), new(struct{})); err != nil {
			t.Errorf("the chart is malformed: %v", err)
		}
	}
}

func TestAVerdictOnFewRoundsSaysSo(t *testing.T) {
	few := result{row{target: 0.5}, []series{{samples: []float64{9, 9, 9}}, {samples: []float64{1, 1, 1}}}}
	if got := few.verdict(); got != "0.50x: met, in too few rounds to tell" {
		t.Error(got)
	}
}

func TestTheIntervalHasTheRanksOfTheSignTest(t *testing.T) {
	for count, want := range map[int][2]float64{5: {}, 6: {1, 6}, 10: {2, 9}, 100: {40, 61}, 2000: {956, 1045}} {
		var ranks series
		for rank := count; rank > 0; rank-- {
			ranks.samples = append(ranks.samples, float64(rank))
		}
		if low, high, ok := ranks.confidence(); [2]float64{low, high} != want || ok != (count > 5) {
			t.Errorf("%d samples give %g to %g, want %g", count, low, high, want)
		}
	}
}
