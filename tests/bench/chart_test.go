package bench

import (
	"fmt"
	"html"
	"strings"
)

// chart draws each row's medians as bars, with a line from the 10th percentile
// to the 90th. Each row has its own scale, which ends at 2.5 times its baseline:
// a longer bar is cut, and keeps its label.
func chart(results []result) string {
	const width, left, scaleWidth, lineHeight, longest = 780, 170, 440.0, 20, 2.5
	var body strings.Builder
	y := 6
	for _, r := range results {
		better := "shorter"
		if r.higherIsBetter {
			better = "longer"
		}
		y += lineHeight + 6
		fmt.Fprintf(&body, `<text x="12" y="%d"><tspan font-weight="bold">%s</tspan><tspan dx="8" fill="#59636e">%s is better</tspan></text>`+"\n",
			y, html.EscapeString(r.title), better)
		x := func(value float64) float64 { return left + scaleWidth*min(value/r.series[0].median()/longest, 1) }
		for i, s := range r.series {
			colour, cut := "#afb8c1", ""
			if i == 1 {
				colour = "#0969da"
			}
			if r.ratio(s) > longest {
				cut = "» "
			}
			y += lineHeight
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(s.name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, left, y-12, x(s.median())-left, colour)
			fmt.Fprintf(&body, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`, x(s.quantile(0.1)), y-5, x(s.quantile(0.9)))
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s%.1f %s (%.2fx)</text>`+"\n",
				x(s.quantile(0.9))+6, y, cut, s.median(), html.EscapeString(r.unit), r.ratio(s))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+lineHeight, &body)
}
