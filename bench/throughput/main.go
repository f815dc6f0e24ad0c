// Command throughput measures what a point and a series cost, Redis included, beside the reference
// design and the floor. docs/cost.md has the method and the figures.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anomalyd/anomalyd/bench/harness"
)

var suites = map[string]func(*harness.Scope, *harness.Fleet){
	"speedup":    compareWithBaselines,
	"interfaces": compareInterfaces,
	"memory":     measureMemory,
	"latency":    measureLatency,
	"million":    compareFleetSizes,
	"search":     measureSearch,
}

func main() {
	data := flag.String("data", "", "directory of CSV files to take the series' shapes from; without it they are generated")
	baselineBinary := flag.String("baseline", "", "another anomalyd `binary` for the cluster suite to compare with")
	isShort := flag.Bool("short", false, "run the cluster suite on fewer series and points")
	scenario := flag.String("scenario", "", "run one scenario of the cluster suite: wide, narrow, remote-write, wide-random, narrow-random, wide-varying or reference")
	var child baseline
	flag.Func("serve", "run as the reference's or the floor's server, as this program does by itself", child.parse)
	flag.Parse()
	if child.Kind != "" {
		log.Fatal(child.serve())
	}
	if *baselineBinary != "" {
		path, err := filepath.Abs(*baselineBinary)
		if err != nil {
			log.Fatal(err)
		}
		*baselineBinary = path
	}
	suites["cluster"] = func(s *harness.Scope, _ *harness.Fleet) {
		compareOnCluster(s, clusterOptions{*data, *baselineBinary, *scenario, *isShort})
	}
	for _, name := range flag.Args() {
		if suites[name] == nil {
			log.Fatalf("%q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(suites)), ", "))
		}
	}
	harness.Run(func(s *harness.Scope) {
		fleet := harness.NewFleet(s, *data)
		for _, name := range flag.Args() {
			fmt.Printf("\n== %s\n", name)
			s.Run(func(s *harness.Scope) { suites[name](s, fleet) })
		}
	})
}
