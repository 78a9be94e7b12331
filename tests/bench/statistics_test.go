package bench

import (
	"math"
	"slices"
)

// quantile interpolates between the samples on either side.
func (s series) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s.samples))
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (sorted[above]-sorted[below])*(position-float64(below))
}

func (s series) median() float64 { return s.quantile(0.5) }

// ratios divides each sample by the baseline's of the same round. A machine's
// speed drifts, but little within a round.
func (r result) ratios(s series) series {
	ratios := make([]float64, len(s.samples))
	for i, sample := range s.samples {
		round := i
		if s.rounds != nil {
			round = s.rounds[i]
		}
		ratios[i] = sample / r.series[0].samples[round]
	}
	return series{samples: ratios}
}

func (r result) ratio(s series) float64 { return r.ratios(s).median() }

// confidence returns an interval that holds the true median 95 times in 100,
// whatever the distribution: each sample falls below it as a coin falls heads.
// Fewer than six samples give none.
func (s series) confidence() (low, high float64, ok bool) {
	sorted := slices.Sorted(slices.Values(s.samples))
	n := len(sorted)
	logFactorial := func(k int) float64 {
		value, _ := math.Lgamma(float64(k + 1))
		return value
	}
	for tail, k := 0.0, 0; k < n; k++ {
		tail += math.Exp(logFactorial(n) - logFactorial(k) - logFactorial(n-k) - float64(n)*math.Ln2)
		if tail > 0.025 {
			break
		}
		low, high, ok = sorted[k], sorted[n-1-k], true
	}
	return low, high, ok
}
