// Command bench measures the proxy as shipped, beside nginx and Caddy, and prints Markdown tables.
// It needs Linux and two cores: the proxy under test gets the first, and everything else the second.
// All traffic stays on loopback.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// failure carries an error from deep in a measurement up to main, past every clean-up.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type bench struct {
	binary, dir    string
	rounds         int
	duration, soak time.Duration
	match          string
	// The broker takes plain HTTP at one port, and TLS at the other.
	brokerPort, securePort string
	cleanUps               []func()
}

func main() {
	b := new(bench)
	only := flag.String("only", "peers,paths,stores,latency,growth,limits,commands", "the sections to run; soak is one too")
	flag.IntVar(&b.rounds, "rounds", 5, "interleaved runs of each workload; the median counts")
	flag.DurationVar(&b.duration, "duration", 2*time.Second, "length of each run, in whole seconds")
	flag.DurationVar(&b.soak, "soak", 10*time.Minute, "length of the soak")
	flag.StringVar(&b.match, "match", "", "only workloads whose name holds this text")
	flag.Parse()
	b.binary = flag.Arg(0)
	if err := b.run(strings.Split(*only, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(sections []string) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	for _, program := range []string{"nginx", "caddy", "wrk", "taskset", "prlimit", "time", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			return errors.New(program + " is missing; on Debian: apt-get install nginx libnginx-mod-http-lua lua-cjson caddy wrk time openssl postgresql")
		}
	}
	b.binary = must(filepath.Abs(b.binary))
	must(exec.Command("taskset", "-a", "-p", "-c", "1", strconv.Itoa(os.Getpid())).Output()) // Children inherit it.
	all := map[string]func(){
		"peers": b.peers, "paths": b.paths, "stores": b.stores, "latency": b.latency,
		"growth": b.growth, "limits": b.limits, "commands": b.commands, "soak": b.soakTest,
	}
	for _, name := range sections {
		if all[name] == nil {
			return fmt.Errorf("there is no section %q", name)
		}
		fmt.Printf("\n## %s\n\n", name)
		b.section(all[name])
	}
	return nil
}

func (b *bench) section(measure func()) {
	b.dir = must(os.MkdirTemp("", "osb-proxy-bench"))
	defer func() {
		for _, cleanUp := range slices.Backward(b.cleanUps) {
			cleanUp()
		}
		b.cleanUps = nil
		_ = os.RemoveAll(b.dir)
	}()
	b.startBroker()
	measure()
}

func header(cells ...string) {
	row(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func median[T time.Duration | float64](values []T) T { return percentile(values, 50) }

func percentile[T time.Duration | float64](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func mb(bytes float64) string { return fmt.Sprintf("%.0f MB", bytes/1e6) }

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}
