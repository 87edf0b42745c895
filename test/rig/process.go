package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Log collects what a program prints. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Line is one JSON log line.
type Line map[string]any

// Lines returns the proxy's log lines with this message.
func (l *Log) Lines(msg string) []Line {
	var lines []Line
	for text := range strings.Lines(l.String()) {
		if !strings.Contains(text, msg) {
			continue
		}
		var line Line
		_ = json.Unmarshal([]byte(text), &line) // Other output has no message.
		if line["msg"] == msg {
			lines = append(lines, line)
		}
	}
	return lines
}

// Process is a program in the background.
type Process struct {
	Log  *Log
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs cmd, and collects its output unless cmd sends that elsewhere.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Log: new(Log), cmd: cmd, done: make(chan struct{})}
	if cmd.Stderr == nil {
		cmd.Stdout = p.Log
		cmd.Stderr = p.Log
	}
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends a signal, waits for the process to end and returns its exit status.
func (p *Process) Stop(signal os.Signal) int {
	p.Signal(signal)
	kill := time.AfterFunc(90*time.Second, func() { p.Signal(os.Kill) }) // A hang must end as a failure.
	defer kill.Stop()
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Serving is a proxy that takes requests.
type Serving struct {
	*Process
	URL, StatusURL string
}

// Serve runs a serve command on free loopback ports, unless it names others, and waits until it listens.
func Serve(cmd *exec.Cmd) (*Serving, error) {
	cmd.Env = append(cmd.Environ(), "OSB_PROXY_METRICS_LISTEN=127.0.0.1:0")
	setsPort := slices.ContainsFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "PORT=") })
	if !setsPort {
		cmd.Env = append(cmd.Env, "OSB_PROXY_LISTEN=127.0.0.1:0")
	}
	p, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	Await(time.Minute, func() bool { return p.Ended() || len(p.Log.Lines("listening")) > 0 })
	lines := p.Log.Lines("listening")
	if len(lines) == 0 {
		p.Stop(os.Kill)
		return nil, fmt.Errorf("the proxy did not start: %s", p.Log)
	}
	loopback := func(key string) string {
		_, port, _ := net.SplitHostPort(fmt.Sprint(lines[0][key]))
		return "http://127.0.0.1:" + port
	}
	return &Serving{Process: p, URL: loopback("listen"), StatusURL: loopback("metrics_listen")}, nil
}

// FreePort returns a loopback port for a program that cannot pick its own. It lies below the range
// that the kernel hands out, so that no other listener or connection can get it in the meantime.
func FreePort() string {
	for {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err == nil {
			_ = listener.Close()
			return port
		}
	}
}
