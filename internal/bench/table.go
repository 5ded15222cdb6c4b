package main

import (
	"fmt"
	"os"
	"text/tabwriter"
)

// A row is a measure, with its value in each round, and its targets if it has any.
type row struct {
	measure   string
	samples   []float64
	must, aim float64
}

func (r row) verdict() string {
	median, lessIsBetter := quantile(r.samples, 0.5), r.aim < r.must
	reaches := func(target float64) bool { return median == target || median < target == lessIsBetter }
	switch {
	case reaches(r.aim):
		return "meets the aim"
	case reaches(r.must):
		return "meets the must"
	}
	return "FALLS SHORT"
}

func printTable(rows []row) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nMeasure\tMedian\tQuartiles\tMust\tAim\t")
	for _, r := range rows {
		if len(r.samples) == 1 {
			fmt.Fprintf(w, "%s\t%.4g\t\t", r.measure, r.samples[0])
		} else {
			fmt.Fprintf(w, "%s\t%.2f\t%.2f-%.2f\t", r.measure, quantile(r.samples, 0.5), quantile(r.samples, 0.25), quantile(r.samples, 0.75))
		}
		if r.must == 0 {
			fmt.Fprintln(w, "\t\t")
		} else {
			fmt.Fprintf(w, "%g\t%g\t%s\n", r.must, r.aim, r.verdict())
		}
	}
	_ = w.Flush() // there is nowhere else to say that standard output failed
}
